#pragma once

#include <string>
#include <string_view>

namespace firstfault {

// Drops what a terminal would not show (a BOM, colour codes, NULs, the CR of CRLF) and Ray's note
// on repeats. The result points into `line`, or into `room` if it had to be put together.
std::string_view CleanLine(std::string_view line, std::string& room);
inline std::string CleanLine(std::string_view line) {
  std::string room;
  return std::string(CleanLine(line, room));
}

// All the cleaning that most lines need.
inline std::string_view WithoutReturns(std::string_view line) {
  while (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

// A bar's line may hold thousands of updates. This keeps those at each end, and every 16th.
std::string WithFewerUpdates(std::string_view line);

bool HasProgressBar(std::string_view text);

// What follows an unfinished progress bar, or all of `text` if it has none.
std::string_view AfterProgressBar(std::string_view text);

}  // namespace firstfault
