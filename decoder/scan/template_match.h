#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "decoder/formats/thread_set.h"
#include "decoder/scan/line_template.h"

namespace firstfault {

// Lines of one template that follow each other, each with or without its spacer after it.
struct TemplateMatch {
  static constexpr std::size_t kMostLines = 64;

  // Becomes the run with which `text` starts, and says whether there is one. `text` ends with a
  // newline.
  bool Match(const LineTemplate& form, std::string_view text);

  // Of the whole run.
  std::size_t bytes = 0;
  // Where its last line that is no spacer ends.
  std::size_t lines_end = 0;
  // Not counting spacers.
  std::size_t lines = 0;
  std::array<Coordinates, kMostLines> coordinates;
  // The seconds on the first and last line's clock, if the template has one.
  std::uint32_t first_seconds = 0;
  std::uint32_t last_seconds = 0;

  std::size_t spacer_lines = 0;
  std::size_t spacer_bytes = 0;
  std::array<char, kMostLines * LineTemplate::kLongestSpacer> spacers;
};

}  // namespace firstfault
