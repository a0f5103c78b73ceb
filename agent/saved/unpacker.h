#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "agent/saved/packed.h"
#include "agent/saved/saved_file.h"

namespace firstfault {

// Copies the logs out of archives, since an archive is read in its own order and logs in theirs.
// The copies share one temporary file that has no name, so nothing is left behind.
class Unpacker {
 public:
  // By their paths within the archive.
  using Contents = std::map<std::string, SavedFile>;
  // Whether to read the file that has this path within the archive.
  using Wanted = std::function<bool(const std::string& path)>;

  struct Unpacked {
    Contents files;
    // What ended the archive early, if anything did.
    absl::Status damage;
  };

  // `archive` is open on `bytes`, which are those of the file at `path`. It fails if the archives
  // so far are past the limits together, or if there is no room for the copies.
  absl::StatusOr<Unpacked> Unpack(const std::string& path, Archive& archive, ByteStream& bytes,
                                  const Wanted& wanted);

 private:
  class Scratch;
  struct Walk;

  absl::Status AddEntries(Archive& archive, ByteStream& bytes, const std::string& folder, int depth,
                          Walk& walk);
  void AddFile(std::shared_ptr<ByteStream> stored, const Archive::Entry& entry,
               const std::string& name, int depth, Walk& walk);
  SavedFile Copy(ByteStream& bytes, std::uint64_t counted);
  // Sets `refusal_` and returns false once the total is past a limit.
  bool Spend(std::uint64_t entries, std::uint64_t bytes);

  std::shared_ptr<Scratch> scratch_;
  std::uint64_t entries_ = 0;
  std::uint64_t bytes_ = 0;
  absl::Status refusal_;
};

}  // namespace firstfault
