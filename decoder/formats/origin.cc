#include "decoder/formats/origin.h"

#include <utility>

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

std::optional<Origin::Printed> Origin::printed() const {
  // A time with a zone compares best between hosts.
  if (!zoned_time.empty()) {
    if (const auto time = ParseTime(zoned_time, {absl::RFC3339_full})) return Printed{*time, false};
  }
  const auto time = local_time.empty() ? std::nullopt : ParseLocalTime(local_time);
  return time ? std::optional(Printed{*time, true}) : std::nullopt;
}

void Origin::AppendKey(Layer end, std::string& key) const {
  const std::size_t start = key.size();
  for (int i = 0; i < static_cast<int>(end); ++i) {
    if (labels[i].empty()) continue;
    const auto layer = static_cast<Layer>(i);
    if (key.size() > start) key += ' ';
    if (layer == Layer::kTask) key += "task ";
    if (layer == Layer::kMpi) key += "rank ";
    key += ToField(labels[i]);
  }
}

std::string Origin::Key(Layer end) const {
  std::string key;
  AppendKey(end, key);
  return key;
}

bool LastWriter::Repeats(const Origin& origin) {
  bool same = std::exchange(speaker_, origin.speaker) == origin.speaker;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < labels_.size(); ++i) {
    if (labels_[i] == origin.labels[i]) continue;
    labels_[i] = origin.labels[i];
    same = false;
  }
  return same;
}

}  // namespace firstfault
