#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace firstfault {

// A text's shape is the text with every digit alike. Thousands of ranks, and the steps of one,
// print lines of the same few shapes.
inline constexpr std::size_t kLongestShape = 1 << 10;

// `text` has at most kLongestShape bytes.
std::uint64_t HashShape(std::string_view text, std::uint64_t seed);
std::uint64_t HashText(std::string_view text, std::uint64_t seed);

// The latest answers to a question that takes far longer than hashing the text does.
template <class Answer, std::size_t kSlots>
class ShapeMemo {
 public:
  // The result is valid until the next call.
  template <class WorkOut>
  const Answer& Recall(std::uint64_t hash, std::size_t size, WorkOut work_out) {
    Slot& slot = slots_[hash % kSlots];
    if (slot.hash != hash || slot.size != size)
      slot = {hash, static_cast<std::uint16_t>(size), work_out()};
    return slot.answer;
  }

 private:
  struct Slot {
    std::uint64_t hash = 0;
    // So that an answer's offsets lie within the text, whatever the hashes do.
    std::uint16_t size = kLongestShape + 1;
    Answer answer{};
  };
  std::vector<Slot> slots_ = std::vector<Slot>(kSlots);
};

}  // namespace firstfault
