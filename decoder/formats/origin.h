#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace firstfault {

// Who may label a line, outermost first.
enum class Layer : std::uint8_t {
  kPod,
  kHost,
  kTask,
  kActor,
  kMpi,
  // torchrun's --tee, which is inside the launcher.
  kTee,
  // Added inside Python, so missing from the same process's assert lines.
  kEngine,
  // Prefixes that name no writer, such as times.
  kNone,
};

// What a line's prefixes say. It points into the line.
struct Origin {
  struct Printed {
    absl::Time time;
    bool zone_unknown;
  };

  // Each layer's label, as it stands in the line.
  std::array<std::string_view, static_cast<int>(Layer::kNone)> labels;
  // A launcher's statement about the whole stream.
  std::optional<std::uint32_t> rank;
  std::optional<std::uint32_t> local_rank;
  std::string_view host;
  // The rank that the process itself put on this line.
  std::optional<std::uint32_t> speaker;
  // A logger stated it, on the first line of its message alone.
  bool labelled_by_logger = false;
  // The outermost time with a zone, and the innermost with none.
  std::string_view zoned_time;
  std::string_view local_time;

  std::optional<Printed> printed() const;
  std::string_view label(Layer layer) const { return labels[static_cast<int>(layer)]; }

  // The labels of the layers before `end`. Stream keys hold it, so its form never changes.
  std::string Key(Layer end) const;
  void AppendKey(Layer end, std::string& key) const;
  std::string LauncherKey() const { return Key(Layer::kTee); }
  std::string StreamKey() const { return Key(Layer::kEngine); }

  bool SameStream(const Origin& other) const {
#pragma GCC unroll 8
    for (int i = 0; i < static_cast<int>(Layer::kEngine); ++i) {
      if (labels[i] != other.labels[i]) return false;
    }
    return true;
  }
  Origin WithSpeaker(std::optional<std::uint32_t> other) const {
    Origin origin = *this;
    origin.speaker = other;
    return origin;
  }
};

// A record's lines mostly come together, so what was looked up for one serves the next.
class LastWriter {
 public:
  // Whether the labels and the speaker are the same as in the last call.
  bool Repeats(const Origin& origin);

 private:
  std::array<std::string, static_cast<int>(Layer::kNone)> labels_;
  std::optional<std::uint32_t> speaker_;
};

}  // namespace firstfault
