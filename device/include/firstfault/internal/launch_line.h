// Where a kernel was launched from, as the line that a failing thread prints.

#ifndef FIRSTFAULT_INTERNAL_LAUNCH_LINE_H_
#define FIRSTFAULT_INTERNAL_LAUNCH_LINE_H_

#include <cstdint>

#include "firstfault/internal/text.h"

namespace firstfault::internal {

struct LaunchSource {
  const char* file;
  uint32_t line;
  const char* function;
  const char* kernel;
};

struct LaunchLine {
  uint32_t token;
  char text[508];  // With its newline.
};

inline LaunchLine LaunchLineOf(const LaunchSource& source, uintptr_t stream) {
  TokenLine line("launch", Shorten<200>(source.file, 200, Keep::kEnd).chars, source.line,
                 Shorten<72>(source.function, 72, Keep::kStart).chars);
  line.AddField("kernel", Shorten<128>(source.kernel, 128, Keep::kStart).chars);
  Text<18> address;
  address.Add("0x");
  address.AddNumber(stream, 16);
  line.AddField("stream", address.chars);

  LaunchLine result = {line.Seal(), {}};
  Text<kMaxLineBytes> text = line.text();
  text.Add('\n');
  memcpy(result.text, text.chars, sizeof(result.text) - 1);
  return result;
}

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_LAUNCH_LINE_H_
