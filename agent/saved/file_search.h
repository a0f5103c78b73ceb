#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/saved/saved_file.h"

namespace firstfault {

// The files that some paths stand for.
struct SavedFiles {
  struct Origin {
    // The name of the folder or archive that was given for it, if one was.
    std::optional<std::string> folder;
    // The folder just below that one, if it is in one.
    std::string group;
  };
  struct Found {
    SavedFile file;
    Origin origin;
  };

  std::map<std::string, Found> by_path;
  // What was passed over, and why.
  std::vector<std::string> warnings;
};

// Looks into folders and archives. It fails if an archive that was named is past the limits.
absl::StatusOr<SavedFiles> FindSavedFiles(const std::vector<std::string>& paths);

}  // namespace firstfault
