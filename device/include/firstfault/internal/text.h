// Builds the text of site and launch lines, at compile time or on the host.

#ifndef FIRSTFAULT_INTERNAL_TEXT_H_
#define FIRSTFAULT_INTERNAL_TEXT_H_

#include <cstdint>

#include "firstfault/record.h"

namespace firstfault::internal {

// `srun --label` splits anything longer. Includes the newline.
inline constexpr uint32_t kMaxLineBytes = 1024;

FIRSTFAULT_HOST_DEVICE constexpr uint32_t Length(const char* text) {
  uint32_t length = 0;
  while (text[length] != '\0') ++length;
  return length;
}

FIRSTFAULT_HOST_DEVICE constexpr uint32_t EscapedLength(char c) {
  return wire::NeedsEscape(c) ? 4 : 1;
}

FIRSTFAULT_HOST_DEVICE constexpr uint32_t EscapedLength(const char* text) {
  uint32_t length = 0;
  for (; *text != '\0'; ++text) length += EscapedLength(*text);
  return length;
}

// Always NUL-terminated. What does not fit is dropped.
template <uint32_t kCapacity>
struct Text {
  char chars[kCapacity + 1] = {};
  uint32_t size = 0;

  FIRSTFAULT_HOST_DEVICE constexpr void Add(char c) {
    if (size < kCapacity) chars[size++] = c;
  }

  FIRSTFAULT_HOST_DEVICE constexpr void Add(const char* text) {
    for (; *text != '\0'; ++text) Add(*text);
  }

  FIRSTFAULT_HOST_DEVICE constexpr void AddNumber(uint64_t number, uint32_t base,
                                                  int min_digits = 1) {
    if (number >= base || min_digits > 1) AddNumber(number / base, base, min_digits - 1);
    Add("0123456789abcdef"[number % base]);
  }

  FIRSTFAULT_HOST_DEVICE constexpr void AddEscaped(const char* text) {
    for (; *text != '\0'; ++text) {
      if (wire::NeedsEscape(*text)) {
        Add("\\x");
        AddNumber(static_cast<uint8_t>(*text), 16, 2);
      } else {
        Add(*text);
      }
    }
  }
};

enum class Keep { kStart, kEnd };

// `text`, with "..." in place of whatever would take it past `limit` bytes once escaped.
template <uint32_t kCapacity>
FIRSTFAULT_HOST_DEVICE constexpr Text<kCapacity> Shorten(const char* text, uint32_t limit,
                                                         Keep keep) {
  Text<kCapacity> result;
  uint32_t length = EscapedLength(text);
  if (length <= limit) {
    result.Add(text);
  } else if (keep == Keep::kEnd) {
    while (length + 3 > limit) length -= EscapedLength(*text++);
    result.Add("...");
    result.Add(text);
  } else {
    for (length = 3; (length += EscapedLength(*text)) <= limit; ++text) result.Add(*text);
    result.Add("...");
  }
  return result;
}

// A line whose token is the checksum of everything after the token.
class TokenLine {
 public:
  FIRSTFAULT_HOST_DEVICE constexpr TokenLine(const char* kind, const char* file, uint32_t line,
                                             const char* function) {
    text_.Add(FIRSTFAULT_LINE_START);
    text_.Add(kind);
    text_.Add(" 00000000 ");
    body_ = text_.size;
    text_.Add("at `");
    text_.AddEscaped(file);
    text_.Add(':');
    text_.AddNumber(line, 10);
    text_.Add('`');
    AddField("in", function);
  }

  FIRSTFAULT_HOST_DEVICE constexpr void AddField(const char* label, const char* field) {
    text_.Add(' ');
    text_.Add(label);
    text_.Add(" `");
    text_.AddEscaped(field);
    text_.Add('`');
  }

  // Call after the last field. Returns the token.
  FIRSTFAULT_HOST_DEVICE constexpr uint32_t Seal() {
    const uint32_t token = wire::Crc32(text_.chars + body_, text_.size - body_);
    Text<8> digits;
    digits.AddNumber(token, 16, 8);
    for (uint32_t i = 0; i < 8; ++i) text_.chars[body_ - 9 + i] = digits.chars[i];
    return token;
  }

  FIRSTFAULT_HOST_DEVICE constexpr const Text<kMaxLineBytes>& text() const { return text_; }

 private:
  Text<kMaxLineBytes> text_;
  uint32_t body_ = 0;
};

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_TEXT_H_
