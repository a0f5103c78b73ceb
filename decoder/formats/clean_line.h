#pragma once

#include <string>
#include <string_view>

#include "decoder/formats/shaped.h"

namespace firstfault {

// Drops what a terminal would not show (a BOM, colour codes, NULs, the CR of CRLF) and Ray's note
// on repeats. The result points into `line`, or into `room` if it had to be put together.
std::string_view CleanLine(std::string_view line, std::string& room);
inline std::string CleanLine(std::string_view line) {
  std::string room;
  return std::string(CleanLine(line, room));
}

// The same in place, and at once for a line of a shape that is known to be clean.
void Clean(Shaped& line, std::string& room);

bool HasProgressBar(std::string_view text);

// What follows an unfinished progress bar, or all of `text` if it has none.
std::string_view AfterProgressBar(std::string_view text);

}  // namespace firstfault
