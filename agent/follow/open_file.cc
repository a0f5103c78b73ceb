#include "agent/follow/open_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <xxhash.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "agent/follow/file_server.h"

namespace firstfault {
namespace {

constexpr std::size_t kHeadBytes = 256;
constexpr std::size_t kTailBytes = 256;

constexpr int kMostLinks = 40;

constexpr std::uint32_t kFuse = 0x65735546;
// NFS, Lustre and Ceph.
constexpr std::array<std::uint32_t, 3> kLastingHandles = {0x6969, 0x0BD00BD0, 0x00C36400};
// GPFS, BeeGFS, WekaFS, PanFS, CIFS, SMB2, FUSE, 9p, GFS2, OCFS2, AFS and OrangeFS.
constexpr std::array<std::uint32_t, 12> kOtherShared = {
    0x47504653, 0x19830326, 0x18031977, 0xAAD7AAEA, 0xFF534D42, 0xFE534D42,
    kFuse,      0x01021997, 0x01161970, 0x7461636F, 0x5346414F, 0x20030528};

bool IsShared(const struct statfs& system) {
  const auto type = static_cast<std::uint32_t>(system.f_type);
  return std::ranges::count(kLastingHandles, type) + std::ranges::count(kOtherShared, type) > 0;
}

std::atomic<std::size_t> open_files = 0;

std::optional<Stamp> Statx(int folder, const char* path, int flags) {
  struct statx status {};
  // NFS would otherwise answer from its cache for up to a minute.
  if (statx(folder, path, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS | STATX_BTIME, &status) !=
      0) {
    return std::nullopt;
  }
  const auto nanoseconds = [](statx_timestamp time) {
    return std::clamp<std::int64_t>(time.tv_sec, 0, 9'000'000'000) * 1'000'000'000 + time.tv_nsec;
  };
  return Stamp{.inode = status.stx_ino,
               .born_ns = (status.stx_mask & STATX_BTIME) != 0 ? nanoseconds(status.stx_btime) : 0,
               .size = status.stx_size,
               .modified_ns = nanoseconds(status.stx_mtime),
               .links = status.stx_nlink,
               .owner = status.stx_uid,
               .type = static_cast<mode_t>(status.stx_mode & S_IFMT),
               .device = makedev(status.stx_dev_major, status.stx_dev_minor),
               .changed_ns = nanoseconds(status.stx_ctime)};
}

// Returns a descriptor, or -1 with errno set.
int OpenWithoutLinks(const std::string& path) {
  std::vector<std::string> names = absl::StrSplit(path, '/', absl::SkipEmpty());
  if (names.empty()) names.emplace_back();
  const auto flags = [&](std::size_t i) {
    const int mode =
        i + 1 == names.size() ? O_RDONLY | O_NONBLOCK | O_NOCTTY : O_PATH | O_DIRECTORY;
    return mode | O_NOFOLLOW | O_CLOEXEC;
  };
  // Not "/" by itself, for which QEMU gives its folder of libraries.
  int descriptor = open(("/" + names[0]).c_str(), flags(0));
  for (std::size_t i = 1; i < names.size() && descriptor >= 0; ++i) {
    const int next = openat(descriptor, names[i].c_str(), flags(i));
    const int error = errno;
    close(std::exchange(descriptor, next));
    errno = error;
  }
  return descriptor;
}

ServerHandle HandleOf(int descriptor) {
  struct statfs system {};
  if (fstatfs(descriptor, &system) != 0 || !IsShared(system)) return {};
  alignas(file_handle) std::array<unsigned char, sizeof(file_handle) + MAX_HANDLE_SZ> room{};
  auto* handle = reinterpret_cast<file_handle*>(room.data());
  handle->handle_bytes = MAX_HANDLE_SZ;
  int mount = 0;
  if (name_to_handle_at(descriptor, "", handle, &mount, AT_EMPTY_PATH) != 0) return {};

  const unsigned char* bytes = room.data() + sizeof(file_handle);
  ServerHandle result{XXH3_64bits(bytes, handle->handle_bytes)};
  const auto type = static_cast<std::uint32_t>(system.f_type);
  if (std::ranges::count(kLastingHandles, type) > 0) result.kind = ServerHandle::Kind::kLasting;
  // FUSE's handle starts with the mount's own number for the file, high half first. Most servers
  // give that as the inode number too.
  std::array<std::uint32_t, 2> node{};
  std::memcpy(node.data(), bytes, sizeof node);
  if (type == kFuse && (std::uint64_t{node[0]} << 32 | node[1]) !=
                           Statx(descriptor, "", AT_EMPTY_PATH).value_or(Stamp()).inode)
    result.kind = ServerHandle::Kind::kPassedThrough;
  return result;
}

}  // namespace

std::string Resolve(const std::string& path) {
  std::error_code error;
  std::string rest = std::filesystem::absolute(path, error).string();
  errno = ENOENT;
  if (rest.empty()) return "";
  // One name at a time, since any of them may lead onto a server.
  std::string place;
  for (int links = 0; !rest.empty();) {
    const std::size_t slash = std::min(rest.find('/'), rest.size());
    const std::string name = rest.substr(0, slash);
    rest.erase(0, slash + 1);
    if (name == "..") place.resize(std::min(place.rfind('/'), place.size()));
    if (name.empty() || name == "." || name == "..") continue;
    std::string next = place;
    next.append("/").append(name);
    std::string target = AskAbout(next, [next] {
      std::string text(PATH_MAX, '\0');
      text.resize(std::max<ssize_t>(readlink(next.c_str(), text.data(), text.size()), 0));
      return text;
    });
    if (target.empty() && errno != EINVAL) return "";
    errno = ELOOP;
    if (!target.empty() && ++links > kMostLinks) return "";
    if (target.empty()) place = std::move(next);
    if (target.starts_with('/')) place.clear();
    if (!target.empty()) rest = target.append("/").append(rest);
  }
  return place.empty() ? "/" : place;
}

std::optional<Stamp> StampOf(const std::string& path) {
  return AskAbout(path, [path] { return Statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW); });
}

bool OnSharedFileSystem(const std::string& path) {
  return AskAbout(path, [path] {
    struct statfs system {};
    return statfs(path.c_str(), &system) == 0 && IsShared(system);
  });
}

struct OpenFile::Descriptor {
  ~Descriptor() { Close(); }
  void Close() {
    if (number >= 0) gzip != nullptr ? gzclose(gzip) : close(number);
    number = -1;
  }

  absl::StatusOr<std::size_t> ReadAt(std::uint64_t offset, std::span<char> buffer) const {
    if (gzip == nullptr) {
      const ssize_t size = pread(number, buffer.data(), buffer.size(), static_cast<off_t>(offset));
      if (size < 0) return absl::UnavailableError(std::strerror(errno));
      return size;
    }
    const int size = gzseek(gzip, static_cast<z_off_t>(offset), SEEK_SET) < 0
                         ? -1
                         : gzread(gzip, buffer.data(), buffer.size());
    int error = Z_OK;
    gzerror(gzip, &error);
    if (size < 0 || (size == 0 && error != Z_OK))
      return absl::DataLossError("its compressed data is damaged");
    return size;
  }

  int number = -1;
  gzFile gzip = nullptr;
};

absl::StatusOr<std::unique_ptr<OpenFile>> OpenFile::Open(const std::string& path,
                                                         std::optional<uid_t> owner) {
  std::shared_ptr<Descriptor> descriptor = AskAbout(path, [path] {
    auto opened = std::make_shared<Descriptor>();
    opened->number = OpenWithoutLinks(path);
    return opened;
  });
  if (descriptor->number < 0) {
    return absl::Status(
        errno == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kUnavailable,
        std::strerror(errno));
  }
  std::unique_ptr<OpenFile> file(new OpenFile(descriptor, path));
  const Stamp stamp = file->stamp();
  if (stamp.type != S_IFREG) return absl::UnavailableError("it is not a regular file");
  if (owner && stamp.owner != *owner) return absl::UnavailableError("it is not the job's user's");
  if (file->compressed()) descriptor->gzip = gzdopen(descriptor->number, "rb");
  return file;
}

OpenFile::OpenFile(std::shared_ptr<Descriptor> descriptor, std::string path)
    : descriptor_(std::move(descriptor)), path_(std::move(path)) {
  ++open_files;
}

OpenFile::~OpenFile() {
  AskServerSometime(path_, [descriptor = descriptor_] { descriptor->Close(); });
  --open_files;
}

std::size_t OpenFile::open_count() { return open_files; }

Stamp OpenFile::stamp() const {
  return AskAbout(path_, [descriptor = descriptor_] {
    return Statx(descriptor->number, "", AT_EMPTY_PATH).value_or(Stamp());
  });
}

ServerHandle OpenFile::handle() const {
  return AskAbout(path_, [descriptor = descriptor_] { return HandleOf(descriptor->number); });
}

absl::StatusOr<std::size_t> OpenFile::ReadAt(std::uint64_t offset, std::span<char> buffer) {
  if (!ServerOf(path_)) return descriptor_->ReadAt(offset, buffer);
  // In steps, so that a long way into an archive is not taken for a server's silence.
  for (auto at = static_cast<std::uint64_t>(compressed() ? gztell(descriptor_->gzip) : 0);
       compressed() && at + kLargeArchiveBytes < offset; at += kLargeArchiveBytes) {
    if (Text(at + kLargeArchiveBytes - 1, 1).empty()) break;
  }
  // A read that is left behind must not land in the caller's buffer.
  const std::shared_ptr<char[]> room(new char[buffer.size()]);
  absl::StatusOr<std::size_t> size =
      AskAbout(path_, [descriptor = descriptor_, offset, room, wanted = buffer.size()] {
        return descriptor->ReadAt(offset, {room.get(), wanted});
      });
  std::copy_n(room.get(), size.value_or(0), buffer.data());
  return size;
}

std::uint32_t OpenFile::UnpackedSize() const {
  return AskAbout(path_, [descriptor = descriptor_, end = static_cast<off_t>(stamp().size)] {
    std::uint32_t size = 0;
    return pread(descriptor->number, &size, sizeof size, end - 4) == 4 ? le32toh(size) : 0;
  });
}

bool OpenFile::IsLargeArchiveOf(const v1::Mark& mark) {
  // gzip and logrotate give an archive its original's time. The kubelet does not.
  return compressed() && mark.size() > kLargeArchiveBytes &&
         (stamp().modified_ns == mark.modified_ns() ||
          UnpackedSize() == static_cast<std::uint32_t>(mark.size())) &&
         SameBytes(mark.head(), Text(0, mark.head().size()));
}

bool OpenFile::HoldsExactly(const v1::Mark& mark) {
  if (IsLargeArchiveOf(mark)) return true;
  // A smaller size in the trailer is only the last member's, and rules nothing out.
  if (compressed() && mark.size() > kLargeArchiveBytes && UnpackedSize() >= stamp().size)
    return false;
  return Holds(mark) && Text(mark.size(), 1).empty();
}

std::string OpenFile::Text(std::uint64_t offset, std::size_t size) {
  std::string text(size, '\0');
  text.resize(ReadAt(offset, text).value_or(0));
  return text;
}

bool OpenFile::Holds(const v1::Mark& mark) {
  if (IsLargeArchiveOf(mark)) return true;
  return SameBytes(mark.head(), Text(0, mark.head().size())) &&
         SameBytes(mark.tail(), Text(mark.size() - mark.tail().size(), mark.tail().size()));
}

v1::Mark OpenFile::WholeMark() {
  const Stamp now = stamp();
  const std::size_t tail = std::min<std::uint64_t>(now.size, kTailBytes);
  v1::Mark mark;
  mark.set_size(now.size);
  mark.set_head(Text(0, std::min<std::uint64_t>(now.size, kHeadBytes)));
  mark.set_tail(Text(now.size - tail, tail));
  mark.set_modified_ns(now.modified_ns);
  return mark;
}

bool LooksBinary(std::string_view bytes) {
  // One byte in eleven is such a code in random data, and one in twenty in 16-bit weights.
  constexpr std::size_t kRarestCodes = 40;
  bytes = bytes.substr(0, kSampleBytes);
  const std::size_t codes = std::ranges::count_if(
      bytes, [](char c) { return (c > '\0' && c < '\a') || (c > '\r' && c < ' ' && c != '\x1b'); });
  return codes >= 8 && codes * kRarestCodes > bytes.size() - std::ranges::count(bytes, '\0');
}

void Extend(v1::Mark& mark, std::string_view bytes) {
  mark.set_size(mark.size() + bytes.size());
  mark.mutable_head()->append(bytes.substr(0, kHeadBytes - mark.head().size()));
  std::string& tail = *mark.mutable_tail();
  bytes.remove_prefix(bytes.size() - std::min(bytes.size(), kTailBytes));
  tail.erase(0, tail.size() - std::min(tail.size(), kTailBytes - bytes.size()));
  tail.append(bytes);
}

bool SameBytes(std::string_view before, std::string_view now) {
  return before == now || std::ranges::equal(before, now, [](char was, char is) {
           return was == is || was == '\0' || was == Blurred(is);
         });
}

}  // namespace firstfault
