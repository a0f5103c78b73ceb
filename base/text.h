#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/search.h"

namespace firstfault {

// A file name, condition or message.
inline constexpr std::size_t kFieldBytes = 4 << 10;

inline bool IsDigit(char c) { return static_cast<unsigned char>(c - '0') < 10; }

inline std::string_view Trim(std::string_view text) {
  const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

bool IsAscii(std::string_view bytes);

bool IsUtf8(std::string_view bytes);

// Valid UTF-8, as a Protobuf string must be, from at most `limit` bytes of `bytes`.
std::string ToField(std::string_view bytes, std::size_t limit = kFieldBytes);
// The same, in the room that `field` has.
void ToField(std::string_view bytes, std::size_t limit, std::string& field);

// 32 hex digits. Stored ids are made of these, so the function never changes.
std::string Digest(std::string_view text);

}  // namespace firstfault
