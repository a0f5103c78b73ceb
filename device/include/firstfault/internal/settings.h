// What the host tells device code at run time.

#ifndef FIRSTFAULT_INTERNAL_SETTINGS_H_
#define FIRSTFAULT_INTERNAL_SETTINGS_H_

#include <cstdint>
#include <cstring>

#include "firstfault/internal/site.h"

namespace firstfault::internal {

enum class Mode : uint8_t { kWarn = 0, kFatal, kSilent };

inline constexpr int kMaxGroups = 16;

struct CheckModes {
  Mode fallback;
  uint8_t group_count;
  Mode group_modes[kMaxGroups];
  uint32_t group_hashes[kMaxGroups];

  FIRSTFAULT_HOST_DEVICE Mode Of(uint32_t group_hash) const {
    Mode mode = fallback;
    FIRSTFAULT_ROLLED
    for (int i = 0; i < group_count; ++i) {
      if (group_hashes[i] == group_hash) mode = group_modes[i];
    }
    return mode;
  }
};

// All zeros is what a kernel sees when the host has said nothing.
struct Settings {
  uint32_t rank_plus_one;
  uint16_t device_plus_one;
  CheckModes checks;
};

inline bool ParseMode(const char* word, size_t length, Mode& mode) {
  constexpr const char* kWords[] = {"warn", "fatal", "silent"};
  for (uint8_t i = 0; i < 3; ++i) {
    if (length != std::strlen(kWords[i]) || std::memcmp(word, kWords[i], length) != 0) continue;
    mode = static_cast<Mode>(i);
    return true;
  }
  return false;
}

// Reads "fatal,indices=warn". Returns what is wrong with it, leaving `modes` alone, or null.
inline const char* ParseCheckModes(const char* text, CheckModes& modes) {
  CheckModes parsed = {};
  while (*(text += std::strspn(text, ", ")) != '\0') {
    Mode* mode = &parsed.fallback;
    const auto name_length = static_cast<uint32_t>(std::strcspn(text, "=, "));
    if (text[name_length] == '=') {
      if (name_length == 0 || !IsGroupName(text, name_length)) {
        return "a group's name is made of letters, digits, '_', '.' and '-'";
      }
      if (parsed.group_count == kMaxGroups) return "check modes name at most 16 groups";
      parsed.group_hashes[parsed.group_count] = GroupHash(text, name_length);
      mode = &parsed.group_modes[parsed.group_count++];
      text += name_length + 1;
    }
    const size_t length = std::strcspn(text, ", ");
    if (!ParseMode(text, length, *mode)) {
      return "a check mode is fatal, warn or silent, as in \"fatal,indices=warn\"";
    }
    text += length;
  }
  modes = parsed;
  return nullptr;
}

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_SETTINGS_H_
