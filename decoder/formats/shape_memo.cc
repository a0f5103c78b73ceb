#include "decoder/formats/shape_memo.h"

#include <xxhash.h>

#include <array>
#include <cstring>

#include "base/text.h"

namespace firstfault {

std::uint64_t HashText(std::string_view text, std::uint64_t seed) {
  // XXH3's own seed would make it prepare a new secret for each long text.
  return XXH3_64bits(text.data(), text.size()) + seed * 0x9E3779B97F4A7C15U;
}

std::uint64_t HashShape(std::string_view text, std::uint64_t seed) {
  std::array<char, kLongestShape> shape;
  const std::size_t size = text.size();
  if (size < sizeof(Sixteen)) {
    for (std::size_t i = 0; i < size; ++i) shape[i] = IsDigit(text[i]) ? '0' : text[i];
  } else {
    for (std::size_t at = 0; at < size; at += sizeof(Sixteen)) {
      const std::size_t start = std::min(at, size - sizeof(Sixteen));
      const Sixteen bytes = SixteenAt(&text[start]);
      const Sixteen values = bytes - '0';
      const Sixteen zeroed = bytes - (values & std::bit_cast<Sixteen>(values < 10));
      std::memcpy(&shape[start], &zeroed, sizeof zeroed);
    }
  }
  return HashText({shape.data(), size}, seed);
}

}  // namespace firstfault
