#include "base/text.h"

#include <fmt/core.h>
#include <utf8.h>
#include <xxhash.h>

namespace firstfault {

bool IsAscii(std::string_view bytes) {
  return FirstPlace(
             0, bytes.size(), [&](std::size_t at) { return SixteenAt(&bytes[at]) > 0x7f; },
             [&](std::size_t at) { return static_cast<unsigned char>(bytes[at]) > 0x7f; }) ==
         kNowhere;
}

bool IsUtf8(std::string_view bytes) { return utf8::is_valid(bytes); }

void ToField(std::string_view bytes, std::size_t limit, std::string& field) {
  bytes = bytes.substr(0, limit);
  // Replacing goes byte by byte, and nearly all text is ASCII.
  if (IsAscii(bytes)) {
    field = bytes;
  } else {
    field = utf8::replace_invalid(bytes);
  }
}

std::string ToField(std::string_view bytes, std::size_t limit) {
  std::string field;
  ToField(bytes, limit, field);
  return field;
}

std::string Digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace firstfault
