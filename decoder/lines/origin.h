#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "model/limits.h"
#include "rules/pattern.h"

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

// Where in a line the parts of an Origin lie.
struct OriginPlaces {
  struct Place {
    std::uint32_t start : 23 = 0;
    // 0 if the line has no such part.
    std::uint32_t size : 9 = 0;
  };
  // A container's records are joined into a line of up to twice the limit.
  static_assert(2 * limits::kLineBytes + limits::kPrefixBytes < 1 << 23 &&
                limits::kPrefixBytes < 1 << 9);
  static_assert(static_cast<int>(Layer::kNone) <= 8);

  // Takes in a prefix that lies in `line`.
  void Note(const Pattern::Match& match, Layer layer, std::string_view line);

  std::array<Place, static_cast<int>(Layer::kNone)> labels;
  Place rank, local_rank, host, speaker;
  // The outermost time with a zone, and the innermost with none.
  Place zoned_time, local_time;
  // A bit for each layer that has a label.
  std::uint8_t layers = 0;
  bool labelled_by_logger = false;
};

// What a line's prefixes say. It points into the line.
class Origin {
 public:
  struct Printed {
    absl::Time time;
    bool zone_unknown;
  };

  Origin() = default;
  Origin(const OriginPlaces& places, std::string_view line) : places_(places), line_(line.data()) {
    speaker = Number(places.speaker);
  }

  // As it stands in the line.
  std::string_view label(Layer layer) const {
    return Text(places_.labels[static_cast<int>(layer)]);
  }
  // A launcher's statement about the whole stream.
  std::optional<std::uint32_t> rank() const { return Number(places_.rank); }
  std::optional<std::uint32_t> local_rank() const { return Number(places_.local_rank); }
  std::string_view host() const { return Text(places_.host); }
  // A logger stated the speaker, on the first line of its message alone.
  bool labelled_by_logger() const { return places_.labelled_by_logger; }
  std::optional<Printed> printed() const;

  // A bit for each layer before `end` that has a label.
  unsigned layers(Layer end = Layer::kNone) const {
    return places_.layers & ((1U << static_cast<int>(end)) - 1);
  }
  // Calls `visit` with each of those layers and its label, outermost first.
  template <class Visit>
  void ForEachLabel(Layer end, Visit visit) const {
    for (unsigned left = layers(end); left != 0; left &= left - 1) {
      const auto layer = static_cast<Layer>(std::countr_zero(left));
      visit(layer, label(layer));
    }
  }

  // The labels of the layers before `end`. Stream keys hold it, so its form never changes.
  std::string Key(Layer end) const;
  void AppendKey(Layer end, std::string& key) const;
  std::string LauncherKey() const { return Key(Layer::kTee); }
  std::string StreamKey() const { return Key(Layer::kEngine); }

  bool SameLabels(const Origin& other, Layer end) const {
    bool same = layers(end) == other.layers(end);
    ForEachLabel(end, [&](Layer layer, auto text) { same = same && text == other.label(layer); });
    return same;
  }
  bool SameStream(const Origin& other) const { return SameLabels(other, Layer::kEngine); }
  Origin WithSpeaker(std::optional<std::uint32_t> other) const {
    Origin origin = *this;
    origin.speaker = other;
    return origin;
  }

  // The rank that the process itself put on this line.
  std::optional<std::uint32_t> speaker;

 private:
  std::string_view Text(OriginPlaces::Place place) const {
    return {line_ + place.start, place.size};
  }
  std::optional<std::uint32_t> Number(OriginPlaces::Place place) const {
    if (place.size == 0) return std::nullopt;
    std::uint32_t value = 0;
    for (const char digit : Text(place)) value = value * 10 + (digit - '0');
    return value;
  }

  OriginPlaces places_;
  const char* line_ = "";
};

// A record's lines mostly come together, so what was looked up for one serves the next.
class LastWriter {
 public:
  // Whether the labels and the speaker are the same as in the last call.
  bool Repeats(const Origin& origin) {
    bool same = speaker_ == origin.speaker && layers_ == origin.layers();
    origin.ForEachLabel(Layer::kNone, [&](Layer layer, std::string_view label) {
      same = same && labels_[static_cast<int>(layer)] == label;
    });
    if (!same) Become(origin);
    return same;
  }

 private:
  void Become(const Origin& origin);

  std::optional<std::uint32_t> speaker_;
  unsigned layers_ = 0;
  // Only those of `layers_` count.
  std::array<std::string, static_cast<int>(Layer::kNone)> labels_;
};

}  // namespace firstfault
