#include "decoder/lines/split_line.h"

#include "base/text.h"
#include "decoder/lines/clean_line.h"

namespace firstfault {

std::optional<std::uint32_t> LeadingNumber(std::string_view& line) {
  static const Pattern kNumber(R"(\[(?P<number>\d+)\](?: |$))");
  if (line.size() < 3 || line[0] != '[' || !IsDigit(line[1]) || !kNumber.Starts(line))
    return std::nullopt;
  const auto match = kNumber.AtStart(line);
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
