#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "agent/saved/byte_stream.h"

// Compressed files and archives, which libarchive recognises by their bytes.
namespace firstfault {

class LibarchiveReader;

// What `stored` holds once its compression is undone, or `stored` itself if it has none.
std::shared_ptr<ByteStream> Decompressed(std::shared_ptr<ByteStream> stored);

// A tar or zip file, read once from start to end.
class Archive {
 public:
  struct Entry {
    // As the archive's maker wrote it. It is only text: no file is ever given this name.
    std::string name;
    // Where it leads, if it is a link.
    std::string link;
    bool is_file = false;
    // 0 if the archive states it only after the bytes.
    std::uint64_t size = 0;
    std::optional<absl::Time> modified;
  };

  // Null if `bytes` are no archive, and they are then still at their first piece.
  static std::optional<Archive> Open(std::shared_ptr<ByteStream> bytes);

  // Null after the last entry.
  absl::StatusOr<std::optional<Entry>> Next();
  // Of the latest entry, until the next call of Next.
  std::shared_ptr<ByteStream> Contents();

 private:
  explicit Archive(std::shared_ptr<LibarchiveReader> reader) : reader_(std::move(reader)) {}

  std::shared_ptr<LibarchiveReader> reader_;
};

}  // namespace firstfault
