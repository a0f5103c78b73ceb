// Turns what a macro knows about its call into constant data, so that a failing thread only has to
// pass one pointer.

#ifndef FIRSTFAULT_INTERNAL_SITE_H_
#define FIRSTFAULT_INTERNAL_SITE_H_

#include <cstdint>

#include "firstfault/internal/format.h"
#include "firstfault/internal/text.h"

namespace firstfault::internal {

enum class MessageStyle { kBraces, kPrintf, kVerbatim };

// A macro describes its call with a local class whose Get() returns one of these.
struct Source {
  const char* file;
  uint32_t line;
  const char* function;
  const char* condition;
  const char* group;
  MessageStyle style;
  const char* message;
  const char* left;  // The operands of a comparison form, or empty.
  const char* right;
};

struct Site {
  const char* text;  // The site line, less its readable values and newline.
  // For the driver's line.
  const char* condition;
  const char* file;
  const char* function;
  uint32_t line;
  uint32_t token;
  uint32_t group_hash;
};

// What a line has left for the five fields, after its fixed words and eight readable doubles.
inline constexpr uint32_t kMaxSiteFieldBytes = 720;

FIRSTFAULT_HOST_DEVICE constexpr uint32_t GroupHash(const char* name, uint32_t length) {
  return wire::Crc32(name, length);
}

FIRSTFAULT_HOST_DEVICE constexpr bool IsGroupNameCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         IsOneOf(c, "_.-");
}

FIRSTFAULT_HOST_DEVICE constexpr bool IsGroupName(const char* name, uint32_t length) {
  for (uint32_t i = 0; i < length; ++i) {
    if (!IsGroupNameCharacter(name[i])) return false;
  }
  return true;
}

FIRSTFAULT_HOST_DEVICE constexpr Format FormatOf(const Source& source) {
  Format format;
  if (*source.left != '\0') {
    AddVerbatim(format, source.left);
    format.Add(" = {}, ");
    AddVerbatim(format, source.right);
    format.Add(*source.message == '\0' ? " = {}" : " = {}: ");
  }
  if (source.style == MessageStyle::kBraces) format.Add(source.message);
  if (source.style == MessageStyle::kPrintf) AddFromPrintf(format, source.message);
  if (source.style == MessageStyle::kVerbatim) AddVerbatim(format, source.message);
  return format;
}

// The largest limit on each field that lets them all fit, so only the longest are shortened.
FIRSTFAULT_HOST_DEVICE constexpr uint32_t FieldLimit(const uint32_t (&lengths)[5]) {
  for (uint32_t limit = kMaxSiteFieldBytes;; limit -= 8) {
    uint32_t total = 0;
    for (const uint32_t length : lengths) total += length < limit ? length : limit;
    if (total <= kMaxSiteFieldBytes) return limit;
  }
}

// A site's strings, each NUL-terminated, one after another.
struct SiteStrings {
  Text<kMaxLineBytes + kMaxSiteFieldBytes> text;
  uint32_t condition_at = 0;
  uint32_t file_at = 0;
  uint32_t function_at = 0;
  uint32_t token = 0;

  FIRSTFAULT_HOST_DEVICE constexpr uint32_t Add(const char* string) {
    const uint32_t at = text.size;
    text.Add(string);
    text.Add('\0');
    return at;
  }
};

FIRSTFAULT_HOST_DEVICE constexpr SiteStrings StringsOf(const Source& source) {
  constexpr uint32_t kRoom = kMaxSiteFieldBytes;
  const Format format = FormatOf(source);
  const uint32_t lengths[] = {EscapedLength(source.file), EscapedLength(source.function),
                              EscapedLength(source.condition), EscapedLength(source.group),
                              EscapedLength(format.chars)};
  const uint32_t limit = FieldLimit(lengths);
  const auto file = Shorten<kRoom>(source.file, limit, Keep::kEnd);
  const auto function = Shorten<kRoom>(source.function, limit, Keep::kStart);
  const auto condition = Shorten<kRoom>(source.condition, limit, Keep::kStart);

  TokenLine line("site", file.chars, source.line, function.chars);
  line.AddField("failed", condition.chars);
  if (*source.group != '\0') {
    line.AddField("group", Shorten<kRoom>(source.group, limit, Keep::kStart).chars);
  }
  if (format.size != 0) {
    line.AddField("says", Shorten<kRoom>(format.chars, limit, Keep::kStart).chars);
  }

  SiteStrings strings;
  strings.token = line.Seal();
  strings.Add(line.text().chars);
  strings.condition_at = strings.Add(condition.chars);
  strings.file_at = strings.Add(file.chars);
  strings.function_at = strings.Add(function.chars);
  return strings;
}

template <uint32_t kSize, uint32_t kCapacity>
FIRSTFAULT_HOST_DEVICE constexpr Text<kSize> Shrink(const Text<kCapacity>& text) {
  Text<kSize> result;
  for (uint32_t i = 0; i < kSize; ++i) result.chars[i] = text.chars[i];
  return result;
}

template <class Call>
struct SiteOf {
  static constexpr SiteStrings kStrings = StringsOf(Call::Get());
  static constexpr uint32_t kToken = kStrings.token;

  FIRSTFAULT_HOST_DEVICE static const Site* Get() {
    static constexpr auto kText = Shrink<kStrings.text.size>(kStrings.text);
    static constexpr Site kSite = {kText.chars,
                                   kText.chars + kStrings.condition_at,
                                   kText.chars + kStrings.file_at,
                                   kText.chars + kStrings.function_at,
                                   Call::Get().line,
                                   kToken,
                                   GroupHash(Call::Get().group, Length(Call::Get().group))};
    return &kSite;
  }
};

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_SITE_H_
