#include "base/search.h"

namespace firstfault {
namespace {

// The two tests that FirstPlace takes, for a part that is not empty.
struct PartTests {
  auto operator()(std::size_t at) const {
    return (SixteenAt(&text[at]) == firsts) & (SixteenAt(&text[at + part.size() - 1]) == lasts);
  }
  bool Is(std::size_t at) const {
    return text[at] == part[0] && std::memcmp(&text[at], part.data(), part.size()) == 0;
  }

  std::string_view text;
  std::string_view part;
  Sixteen firsts = Sixteen{} + static_cast<unsigned char>(part.front());
  Sixteen lasts = Sixteen{} + static_cast<unsigned char>(part.back());
};

}  // namespace

std::size_t Find(std::string_view text, std::string_view part) {
  if (part.size() < 2 || part.size() > text.size()) return text.find(part);
  const PartTests tests{text, part};
  return FirstPlace(0, text.size() - part.size() + 1, tests,
                    [&](std::size_t at) { return tests.Is(at); });
}

std::size_t FindLast(std::string_view text, std::string_view part) {
  if (part.empty() || part.size() > text.size()) return text.rfind(part);
  const PartTests tests{text, part};
  std::size_t end = text.size() - part.size() + 1;
  for (; end >= sizeof(Sixteen); end -= sizeof(Sixteen)) {
    const std::size_t start = end - sizeof(Sixteen);
    const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(tests(start));
    if ((halves[0] | halves[1]) == 0) [[likely]]
      continue;
    for (std::size_t at = end; at-- > start;) {
      if (tests.Is(at)) return at;
    }
  }
  return text.substr(0, end + part.size() - 1).rfind(part);
}

}  // namespace firstfault
