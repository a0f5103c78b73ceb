#pragma once

#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

namespace firstfault {

inline constexpr std::size_t kNowhere = std::string_view::npos;
// A file name, condition or message.
inline constexpr std::size_t kFieldBytes = 4 << 10;

inline bool IsDigit(char c) { return static_cast<unsigned char>(c - '0') < 10; }

inline bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != kNowhere;
}

// The position after the last newline in text[from, to), or `from`.
inline std::size_t LineStart(std::string_view text, std::size_t from, std::size_t to) {
  const void* newline = memrchr(text.data() + from, '\n', to - from);
  return newline == nullptr ? from : static_cast<const char*>(newline) - text.data() + 1;
}

inline std::string_view Trim(std::string_view text) {
  const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

bool IsUtf8(std::string_view bytes);

// Valid UTF-8, as a Protobuf string must be, from at most `limit` bytes of `bytes`.
std::string ToField(std::string_view bytes, std::size_t limit = kFieldBytes);

// 32 hex digits. Stored ids are made of these, so the function never changes.
std::string Digest(std::string_view text);

}  // namespace firstfault
