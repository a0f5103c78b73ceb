#include "decoder/scan/line_template.h"

#include <algorithm>

#include "base/text.h"
#include "model/limits.h"

namespace firstfault {
namespace {

// The match of `pattern`, if there is exactly one.
std::optional<Pattern::Match> FindOnly(const Pattern& pattern, std::string_view line) {
  auto match = pattern.Find(line);
  if (!match) return std::nullopt;
  line.remove_prefix(match->whole().data() + match->whole().size() - line.data());
  return pattern.In(line) ? std::nullopt : match;
}

const Pattern& ClockPattern() {
  static const Pattern kClock(R"(\d\d:\d\d:(?P<seconds>\d\d(?:\.\d+)?))");
  return kClock;
}

}  // namespace

// The runs of digits in `part`, which lies in `line`.
std::vector<LineTemplate::Span> LineTemplate::DigitRuns(std::string_view line,
                                                        std::string_view part,
                                                        std::uint32_t field) {
  std::vector<Span> runs;
  const std::size_t start = part.data() - line.data();
  for (std::size_t i = start; i < start + part.size(); ++i) {
    if (!IsDigit(line[i])) continue;
    if (runs.empty() || runs.back().end != i) runs.push_back({i, i, field});
    ++runs.back().end;
  }
  return runs;
}

bool LineTemplate::AddCoordinateSpans(std::string_view line, const Coordinates& at,
                                      std::vector<Span>& spans) {
  static const Pattern kBoth(R"([\[(]\d+,\d+,\d+[\])], [a-z :]+[\[(]\d+,\d+,\d+[\])])");
  const auto match = FindOnly(kBoth, line);
  if (!match) return false;
  const bool thread_first = match->whole().starts_with('(');
  std::vector<Span> runs = DigitRuns(line, match->whole(), 0);
  for (std::uint32_t i = 0; i < runs.size(); ++i) {
    Span& run = runs[i];
    run.field = thread_first ? (i + 3) % 6 : i;
    const std::string_view digits = line.substr(run.start, run.end - run.start);
    if (ParseCoordinates(digits, "")[0] != at[run.field]) return false;
    // Most grids have one dimension, and fewer fields match faster.
    if (i % 3 == 0 || digits != "0") spans.push_back(run);
  }
  return true;
}

std::unique_ptr<LineTemplate> LineTemplate::Learn(std::string_view line,
                                                  const PlainAssert& parsed) {
  auto form = std::make_unique<LineTemplate>();
  form->site_ = parsed.site;
  form->has_coordinates_ = parsed.coordinates.has_value();
  form->minute_ = parsed.printed;
  std::vector<Span> spans;
  if (parsed.coordinates && !AddCoordinateSpans(line, *parsed.coordinates, spans)) return nullptr;

  // A clock that is not the line's time could be part of its site.
  const auto clock = FindOnly(ClockPattern(), line);
  if (clock && (parsed.printed || clock->whole().data() <= line.data() + 1)) {
    std::vector<Span> runs = DigitRuns(line, *clock->Text("seconds"), kIgnored);
    runs[0].field = kSeconds;
    spans.insert(spans.end(), runs.begin(), runs.end());
    if (form->minute_) form->minute_->seconds -= form->minute_->seconds % 60;
    // To the ledger, this minute's first second is an unknown time, and the others are not.
    if (form->minute_ && form->minute_->seconds <= 0) return nullptr;
  }

  // Until the finding has its share of messages, a different one must take the slow path.
  const std::size_t message =
      parsed.message.empty() ? std::string_view::npos : line.rfind(parsed.message);
  if (message != std::string_view::npos &&
      parsed.site->finding->later_messages_size() == limits::kLaterMessages) {
    std::ranges::copy(DigitRuns(line, line.substr(message, parsed.message.size()), kIgnored),
                      std::back_inserter(spans));
  }

  return form->Cut(line, std::move(spans)) ? std::move(form) : nullptr;
}

void LineTemplate::NoteSpacer(std::string_view lines) {
  const bool one_short_line =
      !lines.empty() && lines.size() <= kLongestSpacer && lines.find('\n') + 1 == lines.size();
  if (spacer_ || !one_short_line || Contains(lines, kRankTag)) return;
  const auto clock = ClockPattern().Find(lines);
  spacer_ = std::make_unique<LineTemplate>();
  spacer_->Cut(lines,
               clock ? DigitRuns(lines, *clock->Text("seconds"), kIgnored) : std::vector<Span>());
}

bool LineTemplate::Cut(std::string_view line, std::vector<Span> spans) {
  std::ranges::sort(spans, {}, &Span::start);
  spans.push_back({line.size(), line.size(), kEnd});
  std::size_t done = 0;
  for (const Span& span : spans) {
    if (span.start < done) return false;
    fixed_ += line.substr(done, span.start - done);
    steps_.push_back({static_cast<std::uint32_t>(span.start - done), span.field});
    done = span.end;
  }
  return true;
}

}  // namespace firstfault
