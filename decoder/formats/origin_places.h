#pragma once

#include <array>
#include <string_view>

#include "decoder/formats/origin.h"
#include "decoder/formats/prefix_pattern.h"

namespace firstfault {

// Where in a line the parts of an Origin lie. It holds no pointer, so it serves for any line of the
// same shape.
struct OriginPlaces {
  using Group = PrefixMatch::Group;

  // Takes in a prefix that starts at line[start].
  void Note(const PrefixMatch& match, Layer layer, std::string_view line, std::size_t start);
  Origin Read(std::string_view line) const;

  std::array<Group, static_cast<int>(Layer::kNone)> labels;
  Group rank, local_rank, host, speaker, zoned_time, local_time;
  bool labelled_by_logger = false;
  // A line of the same shape may have other places.
  bool depends_on_digits = false;
};

}  // namespace firstfault
