// Checks and converts message formats at compile time. They are rendered by the decoder.

#ifndef FIRSTFAULT_INTERNAL_FORMAT_H_
#define FIRSTFAULT_INTERNAL_FORMAT_H_

#include "firstfault/internal/text.h"

namespace firstfault::internal {

using Format = Text<kMaxLineBytes>;

inline constexpr int kMalformedFormat = -1;

// Counts {} and {:x}. Any other brace must be doubled.
FIRSTFAULT_HOST_DEVICE constexpr int CountPlaceholders(const char* format) {
  int count = 0;
  while (*format != '\0') {
    if (*format != '{' && *format != '}') {
      ++format;
    } else if (format[1] == format[0]) {
      format += 2;
    } else if (format[0] == '{' && format[1] == '}') {
      format += 2;
      ++count;
    } else if (format[0] == '{' && format[1] == ':' && format[2] == 'x' && format[3] == '}') {
      format += 4;
      ++count;
    } else {
      return kMalformedFormat;
    }
  }
  return count;
}

FIRSTFAULT_HOST_DEVICE constexpr void AddVerbatim(Format& format, char c) {
  if (c == '{' || c == '}') format.Add(c);
  format.Add(c);
}

FIRSTFAULT_HOST_DEVICE constexpr void AddVerbatim(Format& format, const char* text) {
  for (; *text != '\0'; ++text) AddVerbatim(format, *text);
}

FIRSTFAULT_HOST_DEVICE constexpr bool IsOneOf(char c, const char* set) {
  while (*set != '\0' && *set != c) ++set;
  return *set != '\0';
}

// "%5ld of %x%%\n" becomes "{} of {:x}%". Values know their types, so only the base is kept.
FIRSTFAULT_HOST_DEVICE constexpr void AddFromPrintf(Format& format, const char* text) {
  for (; *text != '\0'; ++text) {
    if (*text == '\n' && text[1] == '\0') return;
    if (*text != '%' || text[1] == '\0' || *++text == '%') {
      AddVerbatim(format, *text);
      continue;
    }
    bool prefixed = false;
    for (; IsOneOf(*text, "-+ #0123456789.*hljztL"); ++text) {
      if (*text == '*') format.Add("({})");  // A width takes a value of its own.
      prefixed = prefixed || *text == '#';
    }
    if (*text == '\0') return;
    if (IsOneOf(*text, "xX")) {
      format.Add(prefixed ? "0x{:x}" : "{:x}");
    } else {
      format.Add("{}");
    }
  }
}

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_FORMAT_H_
