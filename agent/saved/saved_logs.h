#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/naming/naming.h"
#include "agent/saved/saved_file.h"

namespace firstfault {

// One file across its rotations, or a pair of such.
struct SavedLog {
  std::string name;
  LogPath place;
  // For each file of the pair, its rotations, oldest first. stdout comes first.
  std::vector<std::vector<SavedFile>> files;
  std::uint64_t bytes = 0;
  // It was asked for, and not just found in a folder or an archive.
  bool named = false;
  // The folder just below the given one that holds it, or else its own path.
  std::string group;
};

struct SavedLogs {
  std::vector<SavedLog> logs;
  // What was passed over, and why.
  std::vector<std::string> warnings;
};

// Expands folders and archives, and groups the files into logs. "-" is stdin. It fails if an
// archive that was named is past the limits.
absl::StatusOr<SavedLogs> CollectLogs(const std::vector<std::string>& paths);

}  // namespace firstfault
