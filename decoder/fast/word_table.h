#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

namespace firstfault {

// Finds long literals by their words of eight bytes: wherever one lies, it covers a whole word of
// the text.
class WordTable {
 public:
  static constexpr std::size_t kWord = 8;
  static constexpr std::size_t kShortest = 2 * kWord - 1;

  // Looking a word up takes only these two, which a loop can keep in registers.
  struct View {
    // Where a literal may start, given eight bytes of it: the highest bit for their first byte,
    // the next for the byte before, and so on.
    std::uint8_t StartsOf(const char* word) const { return starts[SlotOf(word)]; }

    std::uint64_t SlotOf(const char* bytes) const {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes, sizeof word);
      return word * 0x9E3779B97F4A7C15U >> shift;
    }

    const std::uint8_t* starts;
    int shift;
  };

  // Text reads the table at random, so one that is larger than it need be crowds the caches.
  explicit WordTable(std::span<const std::string_view> literals = {}) {
    constexpr std::size_t kSlotsPerLiteral = 1024;
    constexpr std::size_t kMostSlots = 128 << 10;
    starts_.resize(
        std::bit_ceil(std::clamp<std::size_t>(literals.size() * kSlotsPerLiteral, 2, kMostSlots)));
    for (const std::string_view literal : literals) {
      for (std::size_t skipped = 0; skipped < kWord; ++skipped)
        starts_[view().SlotOf(&literal[skipped])] |= 0x80 >> skipped;
    }
  }

  View view() const { return {starts_.data(), 64 - std::countr_zero(starts_.size())}; }

 private:
  std::vector<std::uint8_t> starts_;
};

}  // namespace firstfault
