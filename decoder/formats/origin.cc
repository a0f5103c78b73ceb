#include "decoder/formats/origin.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "base/text.h"
#include "decoder/formats/prefix_pattern.h"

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

// Lines come many to a second.
std::optional<absl::Time> ParseLocalTime(std::string_view text) {
  thread_local std::string last_text;
  thread_local std::optional<absl::Time> last_time;
  if (text != last_text) {
    last_text = text;
    last_time = ParseTime(text, {"%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%b %d %H:%M:%S %Y"});
  }
  return last_time;
}

}  // namespace

void OriginPlaces::Note(const PrefixMatch& match, Layer layer, std::string_view line,
                        std::size_t start) {
  using Group = PrefixMatch::Group;
  const auto note_text = [&](Group group, Place& into) {
    if (group.size == 0) return false;
    into.start = start + group.start;
    into.size = std::min<std::uint32_t>(group.size, limits::kPrefixBytes);
    return true;
  };
  // One that is too large is left out.
  constexpr std::uint32_t kLongest = std::numeric_limits<std::uint32_t>::digits10 + 1;
  const auto note_number = [&](Group group, Place& into) {
    if (group.size >= kLongest) {
      depends_on_digits = true;
      const std::string_view digits = group.In(line.substr(start));
      std::uint32_t value = 0;
      if (std::from_chars(digits.begin(), digits.end(), value).ec != std::errc()) return false;
      // The rest are zeros.
      group = {group.start + group.size - kLongest, kLongest};
    }
    return note_text(group, into);
  };
  const int number = static_cast<int>(layer);
  if (layer != Layer::kNone && note_text(match.label, labels[number])) layers |= 1U << number;
  note_text(match.host, host);
  note_number(match.rank, rank);
  note_number(match.local_rank, local_rank);
  note_number(match.speaker, speaker);
  if (note_number(match.worker, speaker)) labelled_by_logger = layer == Layer::kNone;
  if (match.time.size > 0) {
    depends_on_digits |= zoned_time.size > 0;
    if (!ParseZonedTime(line.substr(zoned_time.start, zoned_time.size)))
      note_text(match.time, zoned_time);
  }
  note_text(match.local_time, local_time);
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
