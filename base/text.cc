#include "base/text.h"

#include <fmt/core.h>
#include <utf8.h>
#include <xxhash.h>

namespace firstfault {

bool IsUtf8(std::string_view bytes) { return utf8::is_valid(bytes); }

std::string ToField(std::string_view bytes, std::size_t limit) {
  bytes = bytes.substr(0, limit);
  return IsUtf8(bytes) ? std::string(bytes) : utf8::replace_invalid(bytes);
}

std::string Digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace firstfault
