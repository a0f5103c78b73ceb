#include "decoder/formats/origin_places.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <tuple>

#include "decoder/limits.h"

namespace firstfault {

void OriginPlaces::Note(const PrefixMatch& match, Layer layer, std::string_view line,
                        std::size_t start) {
  const auto note_text = [&](Group group, Group& into) {
    group.size = std::min<std::uint32_t>(group.size, limits::kPrefixBytes);
    if (group.size > 0) into = group.After(start);
  };
  // One that is too large is left out.
  constexpr std::uint32_t kLongest = std::numeric_limits<std::uint32_t>::digits10 + 1;
  const auto note_number = [&](Group group, Group& into) {
    if (group.size == 0) return false;
    if (group.size >= kLongest) {
      depends_on_digits = true;
      const std::string_view digits = group.After(start).In(line);
      std::uint32_t value = 0;
      if (std::from_chars(digits.begin(), digits.end(), value).ec != std::errc()) return false;
      // The rest are zeros, which Read would go through for each of the line's pieces.
      group = {group.start + group.size - kLongest, kLongest};
    }
    into = group.After(start);
    return true;
  };
  if (layer != Layer::kNone) note_text(match.label, labels[static_cast<int>(layer)]);
  note_text(match.host, host);
  note_number(match.rank, rank);
  note_number(match.local_rank, local_rank);
  note_number(match.speaker, speaker);
  if (note_number(match.worker, speaker)) labelled_by_logger = layer == Layer::kNone;
  if (match.time.size > 0) {
    depends_on_digits |= zoned_time.size > 0;
    if (!Origin{.zoned_time = zoned_time.In(line)}.printed()) zoned_time = match.time.After(start);
  }
  note_text(match.local_time, local_time);
}

Origin OriginPlaces::Read(std::string_view line) const {
  const auto number = [&](Group group) -> std::optional<std::uint32_t> {
    if (group.size == 0) return std::nullopt;
    std::uint32_t value = 0;
    for (const char digit : group.In(line)) value = value * 10 + (digit - '0');
    return value;
  };
  return {
      .labels = std::apply([&](auto... label) { return std::array{label.In(line)...}; }, labels),
      .rank = number(rank),
      .local_rank = number(local_rank),
      .host = host.In(line),
      .speaker = number(speaker),
      .labelled_by_logger = labelled_by_logger,
      .zoned_time = zoned_time.In(line),
      .local_time = local_time.In(line)};
}

}  // namespace firstfault
