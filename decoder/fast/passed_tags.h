#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace firstfault {

// Rank tags at the start of a line that are known to say nothing new, each with the two bytes after
// it. Some logs have one on every line, so the search tests for them before anything else.
class PassedTags {
 public:
  // Both take the place of a tag's bracket.
  bool Has(std::string_view text, std::size_t at) const {
    const std::uint64_t key = KeyAt(text, at);
    return key != 0 && keys_[SlotOf(key)] == key;
  }
  void Add(std::string_view text, std::size_t at) {
    if (const std::uint64_t key = KeyAt(text, at)) keys_[SlotOf(key)] = key;
  }

 private:
  static constexpr std::string_view kStart = "\n[rank";
  static constexpr int kSlotBits = 9;

  // "3]:20" from "\n[rank3]:2025", or 0 if that does not fit in a word.
  static std::uint64_t KeyAt(std::string_view text, std::size_t at) {
    std::uint64_t word = 0;
    if (at == 0 || at - 1 + kStart.size() + sizeof word > text.size() ||
        std::memcmp(&text[at - 1], kStart.data(), kStart.size()) != 0) {
      return 0;
    }
    std::memcpy(&word, &text[at - 1 + kStart.size()], sizeof word);
    // The closing bracket is the first byte with this bit, which digits lack.
    const std::uint64_t brackets = word & 0x40'4040'4040U;
    const std::uint64_t bracket = brackets & -brackets;
    return brackets == 0 ? 0 : word & ((bracket << (2 + 3 * 8)) - 1);
  }
  static std::size_t SlotOf(std::uint64_t key) {
    return key * 0x9E3779B97F4A7C15U >> (64 - kSlotBits);
  }

  std::array<std::uint64_t, 1U << kSlotBits> keys_{};
};

}  // namespace firstfault
