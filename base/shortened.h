#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/text.h"

namespace firstfault {

// As ToField, but a text that was cut ends with "...".
inline std::string Shortened(std::string_view bytes, std::size_t limit) {
  constexpr std::string_view kMark = "...";
  if (bytes.size() <= limit) return ToField(bytes, limit);
  const std::size_t most = limit - kMark.size();
  std::size_t size = most;
  // Not inside a character.
  while (size + 3 > most && (bytes[size] & 0xC0) == 0x80) --size;
  return ToField(bytes, size).append(kMark);
}

}  // namespace firstfault
