#include "decoder/shapes.h"

#include <xxhash.h>

#include <algorithm>

namespace firstfault {
namespace {

constexpr std::size_t kMostBytes = 12 << 20;
constexpr std::size_t kLongestSpacer = 96;
constexpr std::size_t kMostPerHead = 16;
constexpr std::size_t kMostRankHeads = 1 << 18;
constexpr std::size_t kHeadWithoutCoordinates = 64;

// Where the seconds of the first "HH:MM:SS" start, or npos.
std::size_t FindSeconds(std::string_view text) {
  for (std::size_t colon = text.find(':');
       colon != std::string_view::npos && colon + 5 < text.size();
       colon = text.find(':', colon + 1)) {
    if (text[colon + 3] == ':' && IsDigit(text[colon + 1]) && IsDigit(text[colon + 2]) &&
        IsDigit(text[colon + 4]) && IsDigit(text[colon + 5])) {
      return colon + 4;
    }
  }
  return std::string_view::npos;
}

// Of the text apart from a timestamp's seconds.
std::uint64_t HashHead(std::string_view head, std::uint64_t seed) {
  if (std::size_t at = FindSeconds(head); at != std::string_view::npos) {
    seed = XXH3_64bits_withSeed(head.data(), at, seed);
    while (at < head.size() && (IsDigit(head[at]) || head[at] == '.')) ++at;
    head.remove_prefix(at);
  }
  return XXH3_64bits_withSeed(head.data(), head.size(), seed);
}

std::uint64_t HashAssertHead(std::string_view line) {
  // '[' is much rarer in these lines than any letter.
  for (std::size_t at = line.find('[', 8); at != std::string_view::npos;
       at = line.find('[', at + 1)) {
    if (line[at - 1] == ' ' && line[at - 2] == ':') return HashHead(line.substr(0, at), 0);
  }
  return HashHead(line.substr(0, kHeadWithoutCoordinates), 0);
}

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
std::vector<Shape::Span> Shape::DigitRuns(std::string_view line, std::string_view part,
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

bool Shape::AddCoordinateSpans(std::string_view line, const Coordinates& at,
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

std::unique_ptr<Shape> Shape::Learn(std::string_view line, const Interpreter::PlainAssert& parsed) {
  auto shape = std::make_unique<Shape>();
  shape->site_ = parsed.site;
  shape->has_coordinates_ = parsed.coordinates.has_value();
  shape->minute_ = parsed.printed;
  std::vector<Span> spans;
  if (parsed.coordinates && !AddCoordinateSpans(line, *parsed.coordinates, spans)) return nullptr;

  // A clock that is not the line's time could be part of its site.
  const auto clock = FindOnly(ClockPattern(), line);
  if (clock && (parsed.printed || clock->whole().data() <= line.data() + 1)) {
    std::vector<Span> runs = DigitRuns(line, *clock->Text("seconds"), kIgnored);
    runs[0].field = kSeconds;
    spans.insert(spans.end(), runs.begin(), runs.end());
    if (shape->minute_) shape->minute_->seconds -= shape->minute_->seconds % 60;
  }

  // Until the finding has its share of messages, a different one must take the slow path.
  const std::size_t message =
      parsed.message.empty() ? std::string_view::npos : line.rfind(parsed.message);
  if (message != std::string_view::npos &&
      parsed.site->finding->later_messages_size() == limits::kLaterMessages) {
    std::ranges::copy(DigitRuns(line, line.substr(message, parsed.message.size()), kIgnored),
                      std::back_inserter(spans));
  }

  return shape->Cut(line, std::move(spans)) ? std::move(shape) : nullptr;
}

void Shape::NoteSpacer(std::string_view lines) {
  const bool one_short_line =
      !lines.empty() && lines.size() <= kLongestSpacer && lines.find('\n') + 1 == lines.size();
  if (spacer_ || !one_short_line || Contains(lines, kRankTag)) return;
  const auto clock = ClockPattern().Find(lines);
  spacer_ = std::make_unique<Shape>();
  spacer_->Cut(lines,
               clock ? DigitRuns(lines, *clock->Text("seconds"), kIgnored) : std::vector<Span>());
}

bool Shape::Cut(std::string_view line, std::vector<Span> spans) {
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

Shape* Shapes::Find(std::string_view line, Shape::Fields& fields) const {
  const auto bucket = by_head_.empty() ? by_head_.end() : by_head_.find(HashAssertHead(line));
  if (bucket == by_head_.end()) return nullptr;
  for (auto shape = bucket->second.rbegin(); shape != bucket->second.rend(); ++shape) {
    fields = {};
    if ((*shape)->Match(line, fields) != 0) return shape->get();
  }
  return nullptr;
}

Shape* Shapes::Learn(std::string_view line, const Interpreter::PlainAssert& parsed) {
  std::unique_ptr<Shape> shape = Shape::Learn(line, parsed);
  if (shape == nullptr) return nullptr;
  if (bytes_ > kMostBytes) Clear();
  auto& bucket = by_head_[HashAssertHead(line)];
  if (bucket.size() == kMostPerHead) {
    bytes_ -= bucket.front()->bytes();
    bucket.erase(bucket.begin());
  }
  bytes_ += shape->bytes();
  return bucket.emplace_back(std::move(shape)).get();
}

bool Shapes::RankSeenBefore(std::string_view line, std::size_t tag) {
  std::size_t end = tag + kRankTag.size();
  while (IsDigit(line[end])) ++end;
  // Colour codes may hide either half of the prefix.
  if (line[end] == '\x1b') return false;
  if (!line.substr(end).starts_with("]:")) return line[end] != ']';
  const std::string_view after = line.substr(end + 2);
  // What follows is not yet clean, and in Docker's records not yet unescaped.
  if (after.starts_with('\x1b') || after.starts_with('\\') || after.starts_with('\0')) return false;
  if (rank_heads_.size() == kMostRankHeads) rank_heads_.clear();
  return !rank_heads_.insert(HashHead(line.substr(0, end), FollowsGlobalRank(after) ? 1 : 0))
              .second;
}

void Shapes::Clear() { *this = Shapes(); }

}  // namespace firstfault
