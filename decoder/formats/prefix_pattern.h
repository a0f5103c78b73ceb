#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "decoder/formats/pattern.h"

namespace firstfault {

// The groups of one prefix. It holds no pointer, so it serves for any text of the same shape.
struct PrefixMatch {
  struct Group {
    std::uint32_t start = 0;
    // 0 if it took no part.
    std::uint32_t size = 0;

    std::string_view In(std::string_view text) const { return {text.data() + start, size}; }
  };

  std::uint32_t size = 0;
  Group label, host, time, local_time, rank, local_rank, speaker, worker;
};

// How far a prefix can reach, which tells how much of a line decides whether it is there. With
// neither, all of the line does.
struct Reach {
  // What ends its name, if the first byte of that cannot come earlier.
  const char* closer = "";
  // The bytes that it may hold besides digits, of which it has some.
  const char* made_of = "";
};

// A pattern for the start of a line. A writer's lines all start alike, so each thread remembers its
// latest answers.
class PrefixPattern {
 public:
  PrefixPattern(std::string_view pattern, Reach reach);

  std::string error() const { return pattern_.error(); }
  bool blind_to_digits() const { return pattern_.blind_to_digits(); }
  // Null if it is not there. Valid until this thread's next call.
  const PrefixMatch* AtStart(std::string_view text) const;

 private:
  PrefixMatch Run(std::string_view text) const;

  Pattern pattern_;
  std::string_view closer_;
  std::array<bool, 256> may_hold_{};
};

}  // namespace firstfault
