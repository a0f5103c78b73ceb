#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "decoder/limits.h"

namespace firstfault {

inline constexpr std::size_t kNowhere = std::string_view::npos;

inline bool IsDigit(char c) { return static_cast<unsigned char>(c - '0') < 10; }
inline bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string_view Trim(std::string_view text);

// Valid UTF-8, as a Protobuf string must be, from at most `limit` bytes of `bytes`.
std::string ToField(std::string_view bytes, std::size_t limit = limits::kFieldBytes);

// Drops what a terminal would not show (a BOM, colour codes, NULs, the CR of CRLF) and Ray's note
// on repeats.
std::string CleanLine(std::string_view line);

bool HasProgressBar(std::string_view text);

// What follows an unfinished progress bar, or all of `text` if it has none.
std::string_view AfterProgressBar(std::string_view text);

}  // namespace firstfault
