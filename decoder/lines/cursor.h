#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/time/time.h"

namespace firstfault {

// What the reader knows about when some bytes were written. The decoder has no clock of its own.
struct Arrival {
  // Set if the reader is keeping up with the writer.
  std::optional<absl::Time> read_at;
  // The file's modification time.
  std::optional<absl::Time> written_by;
  // Lines known to be older than this alert no one.
  absl::Time stale_before = absl::InfinitePast();
};

// The line being decoded.
struct Cursor {
  std::string path;
  std::uint64_t line = 0;  // From 1.
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  Arrival arrival;
};

}  // namespace firstfault
