#include "base/search.h"

namespace firstfault {

std::size_t Find(std::string_view text, std::string_view part) {
  if (part.size() < 2 || part.size() > text.size()) return text.find(part);
  const std::size_t last = part.size() - 1;
  const Sixteen firsts = Sixteen{} + static_cast<unsigned char>(part[0]);
  const Sixteen lasts = Sixteen{} + static_cast<unsigned char>(part[last]);
  return FirstPlace(
      0, text.size() - last,
      [&](std::size_t at) {
        return (SixteenAt(&text[at]) == firsts) & (SixteenAt(&text[at + last]) == lasts);
      },
      [&](std::size_t at) {
        return text[at] == part[0] && std::memcmp(&text[at], part.data(), part.size()) == 0;
      });
}

}  // namespace firstfault
