#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "firstfault/v1/state.pb.h"

namespace firstfault {

struct Stamp {
  std::uint64_t inode = 0;
  std::int64_t born_ns = 0;  // 0 where the file system does not say.
  std::uint64_t size = 0;
  std::int64_t modified_ns = 0;
  std::uint32_t links = 0;
  uid_t owner = 0;
  mode_t type = 0;
  std::uint64_t device = 0;
  // Of its last write, rename or change of mode.
  std::int64_t changed_ns = 0;

  bool operator==(const Stamp&) const = default;
};

// A file server's name for a file. Unlike an inode number, it is not given to a later file.
struct ServerHandle {
  enum class Kind : std::uint8_t {
    // It may change while the file does not.
    kOther,
    // The same on every host, for as long as the file exists.
    kLasting,
    // As kOther, from a FUSE server that shows another file system's inodes and times.
    kPassedThrough,
  };
  // 0 on a local disk.
  std::uint64_t hash = 0;
  Kind kind = Kind::kOther;
};

// All that follows may throw Unanswered: see file_server.h.

// With no symbolic links. Empty, with errno set, if it leads nowhere.
std::string Resolve(const std::string& path);

// Of a symbolic link itself, not its target. Null, with errno set, if it cannot be had.
std::optional<Stamp> StampOf(const std::string& path);

// Whether other hosts may see the same files, and write to them unnoticed by inotify.
bool OnSharedFileSystem(const std::string& path);

// Unpacking more than this to find a place would hold up the other logs.
inline constexpr std::uint64_t kLargeArchiveBytes = 4 << 20;

// A regular file, read through zlib if its name ends in ".gz".
class OpenFile {
 public:
  // Takes an absolute path. Refuses one with a symbolic link anywhere in it, so that what a caller
  // checked is what it gets, and never blocks on a FIFO.
  static absl::StatusOr<std::unique_ptr<OpenFile>> Open(const std::string& path,
                                                        std::optional<uid_t> owner);
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  // How many this process has open.
  static std::size_t open_count();

  const std::string& path() const { return path_; }
  bool compressed() const { return path_.ends_with(".gz"); }
  Stamp stamp() const;
  ServerHandle handle() const;

  // Fills less than `buffer` only at the end.
  absl::StatusOr<std::size_t> ReadAt(std::uint64_t offset, std::span<char> buffer);
  // What it can of that range.
  std::string Text(std::uint64_t offset, std::size_t size);

  bool Holds(const v1::Mark& mark);
  bool HoldsExactly(const v1::Mark& mark);
  // Whether it is a large archive of just those bytes, as far as shows without unpacking it.
  bool IsLargeArchiveOf(const v1::Mark& mark);
  // Of all that it holds now. Not for a compressed file.
  v1::Mark WholeMark();

 private:
  struct Descriptor;
  OpenFile(std::shared_ptr<Descriptor> descriptor, std::string path);
  // What gzip's trailer says: the size of the last member, modulo 4 GiB.
  std::uint32_t UnpackedSize() const;

  // Shared with any call that is stuck.
  std::shared_ptr<Descriptor> descriptor_;
  std::string path_;
};

inline constexpr std::size_t kSampleBytes = 4096;
// Weights, packed data and the like, by their first kSampleBytes. NULs prove nothing, since a log
// on NFS has them too.
bool LooksBinary(std::string_view bytes);

// Extends `mark` over the bytes that follow it.
void Extend(v1::Mark& mark, std::string_view bytes);

// One bit of a byte: a line of these tells files apart, and cannot be read.
inline char Blurred(char byte) {
  if (byte == '\0') return byte;
  return (byte & 1) != 0 ? '\1' : '\2';
}
inline bool IsBlurred(char byte) { return byte == '\1' || byte == '\2'; }

// Stands for a secret's bytes in a line that is saved unfinished. It still looks like a secret, so
// the line is masked once it is whole.
inline constexpr char kSecretFiller = 'X';

// Whether `now` is what was read `before`, which may have been blurred, and where a NUL may since
// have become anything.
bool SameBytes(std::string_view before, std::string_view now);

}  // namespace firstfault
