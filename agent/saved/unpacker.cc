#include "agent/saved/unpacker.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "agent/find/file_names.h"
#include "agent/follow/open_file.h"
#include "base/process.h"

namespace firstfault {
namespace {

constexpr std::uint64_t kMostEntries = 100'000;
constexpr std::uint64_t kMostUnpackedBytes = std::uint64_t{4} << 30;
constexpr int kDeepestArchive = 3;
constexpr std::size_t kLongestEntryName = 4096;

// As a path that stays below `folder`.
std::string PathOfEntry(const std::string& folder, const std::string& name) {
  std::vector<std::string> parts;
  if (!folder.empty()) parts.push_back(folder);
  const std::string start = name.substr(0, kLongestEntryName);
  for (const absl::string_view part : absl::StrSplit(start, '/', absl::SkipEmpty())) {
    if (part == "." || part == "..") continue;
    parts.emplace_back(part);
  }
  return absl::StrJoin(parts, "/");
}

}  // namespace

class Unpacker::Scratch {
 public:
  Scratch() {
    if (folder_.empty()) folder_ = "/tmp";
    std::string path = JoinPath(folder_, "firstfault-XXXXXX");
    descriptor_ = mkostemp(path.data(), O_CLOEXEC);
    descriptor_ < 0 ? Fail() : void(unlink(path.c_str()));
  }
  ~Scratch() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::uint64_t size() const { return size_; }

  const absl::Status& Append(std::string_view bytes) {
    if (status_.ok() && !WriteAll(descriptor_, bytes)) Fail();
    size_ += bytes.size();
    return status_;
  }

  absl::StatusOr<std::size_t> ReadAt(std::uint64_t offset, std::span<char> room) const {
    const ssize_t size = pread(descriptor_, room.data(), room.size(), static_cast<off_t>(offset));
    if (size < 0) return absl::UnavailableError(std::strerror(errno));
    return size;
  }

 private:
  void Fail() {
    status_ = absl::UnavailableError(absl::StrCat("cannot unpack it in ", folder_, ": ",
                                                  std::strerror(errno),
                                                  "; set TMPDIR to a folder that has room"));
  }

  std::string folder_ = Environment("TMPDIR");
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
  absl::Status status_;
};

struct Unpacker::Walk {
  const Wanted& wanted;
  Contents files;
  // The last part of every file's name, and of where each link to a log leads.
  std::set<std::string> names;
  std::map<std::string, std::string> links;
};

absl::StatusOr<Unpacker::Unpacked> Unpacker::Unpack(const std::string& path, Archive& archive,
                                                    ByteStream& bytes, const Wanted& wanted) {
  Walk walk{wanted};
  const absl::Status damage = AddEntries(archive, bytes, "", 1, walk);
  if (!refusal_.ok()) return refusal_;
  for (const auto& [name, target] : walk.links) {
    if (walk.names.contains(target)) continue;
    walk.files[name] =
        UnreadableFile("", absl::NotFoundError("it is a link to a file that the archive lacks"));
  }
  for (auto& [name, file] : walk.files) file.path = JoinPath(path, name);
  return Unpacked{std::move(walk.files), damage};
}

absl::Status Unpacker::AddEntries(Archive& archive, ByteStream& bytes, const std::string& folder,
                                  int depth, Walk& walk) {
  while (refusal_.ok()) {
    const absl::StatusOr<std::optional<Archive::Entry>> next = archive.Next();
    if (!next.ok()) return next.status();
    if (!*next || !Spend(1, (*next)->size)) break;
    const Archive::Entry& entry = **next;
    const std::string name = PathOfEntry(folder, entry.name);
    if (entry.is_file) walk.names.emplace(BaseName(name));
    if (name.empty() || !walk.wanted(name)) continue;
    if (entry.is_file) {
      AddFile(archive.Contents(), entry, name, depth, walk);
    } else if (!entry.link.empty() && SurelyLog(BaseName(name))) {
      walk.links[name] = BaseName(entry.link);
    }
  }
  // The checksum of a compressed archive comes after its last entry.
  while (refusal_.ok() && bytes.Advance()) Spend(0, bytes.piece().size());
  return bytes.status();
}

void Unpacker::AddFile(std::shared_ptr<ByteStream> stored, const Archive::Entry& entry,
                       const std::string& name, int depth, Walk& walk) {
  const std::shared_ptr<ByteStream> bytes = Decompressed(std::move(stored));
  if (std::optional<Archive> inner = Archive::Open(bytes)) {
    if (!MayBeArchive(BaseName(name)) && !SurelyLog(BaseName(name))) return;
    const absl::Status failure =
        depth < kDeepestArchive
            ? AddEntries(*inner, *bytes, name, depth + 1, walk)
            : absl::OutOfRangeError(absl::StrCat("archives are nested over ", kDeepestArchive,
                                                 " deep here; unpack the outer ones first"));
    if (!failure.ok()) walk.files[name] = UnreadableFile("", failure);
  } else if (SurelyLog(BaseName(name)) || !LooksBinary(bytes->piece())) {
    // As with tar itself, the last entry of a name wins.
    SavedFile& file = walk.files[name] = Copy(*bytes, entry.size);
    file.modified = entry.modified;
  }
}

SavedFile Unpacker::Copy(ByteStream& bytes, std::uint64_t counted) {
  if (scratch_ == nullptr) scratch_ = std::make_shared<Scratch>();
  const std::uint64_t start = scratch_->size();
  do {
    refusal_.Update(scratch_->Append(bytes.piece()));
    // An entry may hold more than it stated, or be compressed itself.
    const std::uint64_t before =
        std::exchange(counted, std::max(counted, scratch_->size() - start));
    Spend(0, counted - before);
  } while (refusal_.ok() && bytes.Advance());

  const std::uint64_t end = scratch_->size();
  const auto open = [scratch = scratch_, start, end,
                     ending = bytes.status()](const CountBytes& count) {
    return std::make_shared<ByteStream>(
        [=, at = start](std::span<char> room) mutable -> absl::StatusOr<std::size_t> {
          if (at == end && !ending.ok()) return ending;
          absl::StatusOr<std::size_t> size =
              scratch->ReadAt(at, room.first(std::min<std::uint64_t>(room.size(), end - at)));
          at += size.value_or(0);
          count(size.value_or(0));
          return size;
        });
  };
  return {.bytes = end - start, .open = open};
}

bool Unpacker::Spend(std::uint64_t entries, std::uint64_t bytes) {
  entries_ += entries;
  bytes_ += std::min(bytes, kMostUnpackedBytes + 1);
  if (entries_ > kMostEntries || bytes_ > kMostUnpackedBytes) {
    refusal_.Update(absl::ResourceExhaustedError(
        absl::StrCat("archives may hold ",
                     entries_ > kMostEntries ? absl::StrCat(kMostEntries, " entries")
                                             : absl::StrCat(kMostUnpackedBytes >> 30, " GiB"),
                     " in all, and this one is past that limit; unpack it, and name the folder")));
  }
  return refusal_.ok();
}

}  // namespace firstfault
