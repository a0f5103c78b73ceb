#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

// Searches within a line, sixteen bytes at a time. string_view's own stop at each byte, or at each
// place where a word's first letter is.
namespace firstfault {

inline constexpr std::size_t kNowhere = std::string_view::npos;

using Sixteen = unsigned char __attribute__((vector_size(16)));

inline Sixteen SixteenAt(const char* bytes) {
  Sixteen block;
  std::memcpy(&block, bytes, sizeof block);
  return block;
}

// The first of the places [from, end) that passes both tests. `may_be` takes a place and gives a
// vector, which is set for each of the sixteen from there on that may pass.
template <class MayBe, class Is>
std::size_t FirstPlace(std::size_t from, std::size_t end, MayBe may_be, Is is) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kBitPerByte = 0x0101010101010101;
  if (end < sizeof(Sixteen)) {
    while (from < end && !is(from)) ++from;
    return from < end ? from : kNowhere;
  }
  for (std::size_t at = from; at < end; at += sizeof(Sixteen)) {
    // The last block overlaps the one before it.
    const std::size_t start = std::min(at, end - sizeof(Sixteen));
    const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(may_be(start));
    if ((halves[0] | halves[1]) == 0) [[likely]]
      continue;
    for (std::size_t half = 0; half < 2; ++half) {
      for (std::uint64_t bits = halves[half] & kBitPerByte; bits != 0; bits &= bits - 1) {
        const std::size_t place = start + 8 * half + std::countr_zero(bits) / 8;
        if (place >= at && is(place)) return place;
      }
    }
  }
  return kNowhere;
}

template <unsigned char... kBytes>
std::size_t FindAnyOf(std::string_view text, std::size_t from = 0) {
  return FirstPlace(
      from, text.size(), [&](std::size_t at) { return ((SixteenAt(&text[at]) == kBytes) | ...); },
      [&](std::size_t at) { return ((static_cast<unsigned char>(text[at]) == kBytes) || ...); });
}

std::size_t Find(std::string_view text, std::string_view part);
std::size_t FindLast(std::string_view text, std::string_view part);

inline bool Contains(std::string_view text, std::string_view part) {
  return Find(text, part) != kNowhere;
}

// The position after the last newline in text[from, to), or `from`.
inline std::size_t LineStart(std::string_view text, std::size_t from, std::size_t to) {
  if (to > from && text[to - 1] == '\n') return to;
  const void* newline = memrchr(text.data() + from, '\n', to - from);
  return newline == nullptr ? from : static_cast<const char*>(newline) - text.data() + 1;
}

}  // namespace firstfault
