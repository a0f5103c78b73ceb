#include "decoder/lines/split_line.h"

#include <algorithm>
#include "base/text.h"
#include "decoder/lines/clean_line.h"

namespace firstfault {

std::optional<std::uint32_t> LeadingNumber(std::string_view& line) {
  static const Pattern kNumber(R"(\[(?P<number>\d+)\](?: |$))");
  if (!line.starts_with('[')) return std::nullopt;
  const auto after_digits = std::find_if_not(line.begin() + 1, line.end(), IsDigit);
  const auto match =
      after_digits != line.end() && *after_digits == ']' ? kNumber.AtStart(line) : std::nullopt;
  if (!match) return std::nullopt;
  line.remove_prefix(match->whole().size());
  return match->Number("number");
}

SplitLine::SplitLine(const Prefixes& prefixes, std::string_view line, bool numbered)
    : clean_(CleanLine(line, room_)) {
  std::string_view rest = clean_;
  if (numbered) LeadingNumber(rest);
  prefixes.Split(rest, pieces_);
}

}  // namespace firstfault
