#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "agent/saved/byte_stream.h"

namespace firstfault {

// Hears how many stored bytes each read used up.
using CountBytes = std::function<void(std::uint64_t)>;

// A finished file: on disk, on stdin, or from an archive.
struct SavedFile {
  // "-" is stdin. An archive's file has the archive's path in front of its own.
  std::string path;
  // As stored, or 0 if that is not known.
  std::uint64_t bytes = 0;
  std::optional<absl::Time> modified;
  // Gives its bytes with any compression undone. A pipe's can be read only once.
  std::function<std::shared_ptr<ByteStream>(const CountBytes& count)> open;
};

SavedFile FileAt(const std::string& path);
// Its bytes end at once, with `failure`.
SavedFile UnreadableFile(std::string path, absl::Status failure);

// Passes a whole file to `take` in pieces, until it returns false. UTF-16, which PowerShell writes,
// becomes UTF-8. DataLoss means that what was passed is good, and that the rest is damaged.
absl::Status ReadSavedText(const SavedFile& file, const CountBytes& count,
                           const std::function<bool(std::string_view text)>& take);

}  // namespace firstfault
