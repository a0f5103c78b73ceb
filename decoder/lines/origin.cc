#include "decoder/lines/origin.h"

#include <algorithm>
#include <limits>

#include "base/text.h"

namespace firstfault {
namespace {

std::optional<absl::Time> ParseTime(std::string_view text,
                                    std::initializer_list<const char*> formats) {
  absl::Time time;
  for (const char* format : formats) {
    // Protobuf's JSON refuses years outside 1 to 9999, and no real log is near either.
    if (absl::ParseTime(format, {text.data(), text.size()}, &time, nullptr) &&
        time >= absl::UnixEpoch() && time < absl::FromUnixSeconds(1LL << 37)) {
      return time;
    }
  }
  return std::nullopt;
}

std::optional<absl::Time> ParseZonedTime(std::string_view text) {
  return text.empty() ? std::nullopt : ParseTime(text, {absl::RFC3339_full});
}

// "2025-06-23 14:27:35", the same with a T, or "Mar  4 10:00:01 2025".
std::optional<absl::Time> ParseLocalTime(std::string_view text) {
  if (!IsDigit(text[0])) return ParseTime(text, {"%b %d %H:%M:%S %Y"});
  // Parsing is slow, and many lines in a row share their hour.
  thread_local std::string last_hour;
  thread_local std::optional<absl::Time> last_time;
  constexpr std::size_t kHourBytes = 13;
  if (text.substr(0, kHourBytes) != last_hour) {
    last_hour = text.substr(0, kHourBytes);
    last_time = ParseTime(last_hour, {"%Y-%m-%d %H", "%Y-%m-%dT%H"});
  }
  const auto number = [&](std::size_t at) { return 10 * (text[at] - '0') + (text[at + 1] - '0'); };
  if (!last_time) return std::nullopt;
  return *last_time + absl::Seconds(60 * number(kHourBytes + 1) + number(kHourBytes + 4));
}

}  // namespace

void OriginPlaces::Note(const Pattern::Match& match, Layer layer, std::string_view line) {
  const auto note_text = [&](std::optional<std::string_view> text, Place& into) {
    if (!text || text->empty()) return false;
    into.start = text->data() - line.data();
    into.size = std::min(text->size(), limits::kPrefixBytes);
    return true;
  };
  // One that is too large is left out.
  const auto note_number = [&](std::string_view name, Place& into) {
    constexpr std::size_t kLongest = std::numeric_limits<std::uint32_t>::digits10 + 1;
    const std::optional<std::string_view> digits = match.Text(name);
    if (!digits || (digits->size() >= kLongest && !match.Number(name))) return false;
    return note_text(digits->substr(digits->size() - std::min(digits->size(), kLongest)), into);
  };
  const int number = static_cast<int>(layer);
  if (layer != Layer::kNone && note_text(match.Text("label"), labels[number]))
    layers |= 1U << number;
  note_text(match.Text("host"), host);
  note_number("rank", rank);
  note_number("local_rank", local_rank);
  note_number("speaker", speaker);
  if (note_number("worker", speaker)) labelled_by_logger = layer == Layer::kNone;
  if (const auto time = match.Text("time");
      time && !ParseZonedTime(line.substr(zoned_time.start, zoned_time.size))) {
    note_text(time, zoned_time);
  }
  note_text(match.Text("local_time"), local_time);
}

std::optional<Origin::Printed> Origin::printed() const {
  // A time with a zone compares best between hosts.
  if (const auto time = ParseZonedTime(Text(places_.zoned_time))) return Printed{*time, false};
  const std::string_view local = Text(places_.local_time);
  const auto time = local.empty() ? std::nullopt : ParseLocalTime(local);
  return time ? std::optional(Printed{*time, true}) : std::nullopt;
}

void Origin::AppendKey(Layer end, std::string& key) const {
  const std::size_t start = key.size();
  ForEachLabel(end, [&](Layer layer, std::string_view text) {
    if (key.size() > start) key += ' ';
    if (layer == Layer::kTask) key += "task ";
    if (layer == Layer::kMpi) key += "rank ";
    key += ToField(text);
  });
}

std::string Origin::Key(Layer end) const {
  std::string key;
  AppendKey(end, key);
  return key;
}

void LastWriter::Become(const Origin& origin) {
  speaker_ = origin.speaker;
  layers_ = origin.layers();
  origin.ForEachLabel(Layer::kNone, [&](Layer layer, std::string_view label) {
    labels_[static_cast<int>(layer)] = label;
  });
}

}  // namespace firstfault
