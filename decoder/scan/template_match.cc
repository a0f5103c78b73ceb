#include "decoder/scan/template_match.h"

#include <cstring>

#include "base/text.h"

namespace firstfault {
namespace {

// The end of the line at `at` if it has this template, else null.
const char* MatchLine(const LineTemplate& form, const char* at, const char* end,
                      Coordinates& coordinates, std::uint32_t& seconds) {
  const char* fixed = form.fixed();
  for (const LineTemplate::Step* step = form.steps();; ++step) {
    if (end - at < step->fixed_bytes || std::memcmp(at, fixed, step->fixed_bytes) != 0)
      return nullptr;
    at += step->fixed_bytes;
    fixed += step->fixed_bytes;
    if (step->field == LineTemplate::kEnd) return at;
    const char* const digits = at;
    std::uint32_t number = 0;
    for (; IsDigit(*at); ++at) number = number * 10 + (*at - '0');
    if (at == digits) return nullptr;
    if (step->field < LineTemplate::kSeconds) coordinates[step->field] = number;
    if (step->field != LineTemplate::kSeconds) continue;
    if (at - digits != 2 || number >= 60) return nullptr;
    seconds = number;
  }
}

}  // namespace

bool TemplateMatch::Match(const LineTemplate& form, std::string_view text) {
  const char* at = text.data();
  const char* const end = at + text.size();
  lines = spacer_lines = spacer_bytes = 0;
  while (lines < kMostLines && at != end) {
    Coordinates& thread = coordinates[lines] = {};
    std::uint32_t seconds = 0;
    const char* const line_end = MatchLine(form, at, end, thread, seconds);
    if (line_end == nullptr) break;
    if (lines++ == 0) first_seconds = seconds;
    last_seconds = seconds;
    at = line_end;
    lines_end = at - text.data();

    const char* const spacer_end =
        form.spacer() != nullptr ? MatchLine(*form.spacer(), at, end, thread, seconds) : nullptr;
    const auto space = static_cast<std::size_t>(spacer_end == nullptr ? 0 : spacer_end - at);
    if (space == 0 || space > LineTemplate::kLongestSpacer) continue;
    std::memcpy(&spacers[spacer_bytes], at, space);
    spacer_bytes += space;
    ++spacer_lines;
    at = spacer_end;
  }
  bytes = at - text.data();
  return lines > 0;
}

}  // namespace firstfault
