#include "agent/saved/saved_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8.h>

#include <cstring>

#include "agent/saved/packed.h"

namespace firstfault {
namespace {

class DiskInput {
 public:
  explicit DiskInput(const std::string& path)
      : descriptor_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)),
        open_error_(errno) {}
  ~DiskInput() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  DiskInput(const DiskInput&) = delete;
  DiskInput& operator=(const DiskInput&) = delete;

  absl::StatusOr<std::size_t> Read(std::span<char> room) {
    if (descriptor_ < 0) return absl::NotFoundError(std::strerror(open_error_));
    const ssize_t size = TEMP_FAILURE_RETRY(read(descriptor_, room.data(), room.size()));
    if (size < 0) return absl::UnavailableError(std::strerror(errno));
    if (size == 0 && Size() < first_size_)
      return absl::DataLossError("part of it was lost while it was being read");
    return size;
  }

 private:
  off_t Size() const {
    struct stat status {};
    return fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
  }

  int descriptor_;
  int open_error_;
  off_t first_size_ = Size();
};

// `count` is shared so that it can be set after a pipe's first piece has been read.
std::shared_ptr<ByteStream> OpenPath(const std::string& path, std::shared_ptr<CountBytes> count) {
  return Decompressed(std::make_shared<ByteStream>(
      [input = std::make_shared<DiskInput>(path), count = std::move(count)](std::span<char> room) {
        absl::StatusOr<std::size_t> size = input->Read(room);
        (*count)(size.value_or(0));
        return size;
      }));
}

std::string FromUtf16(std::string_view bytes) {
  std::u16string units(bytes.size() / 2, u'\0');
  std::memcpy(units.data(), bytes.data(), units.size() * 2);
  // A piece may end inside a pair, and nothing that we parse needs one.
  for (char16_t& unit : units) unit = unit >= 0xD800 && unit < 0xE000 ? u'\uFFFD' : unit;
  return utf8::utf16to8(units);
}

}  // namespace

SavedFile FileAt(const std::string& path) {
  SavedFile file{.path = path};
  struct stat status {};
  const bool exists = path == "-" || stat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    // A pipe cannot be opened again, so each caller gets it as the last one left it.
    file.open = [path, latest = std::make_shared<CountBytes>(),
                 pipe = std::make_shared<std::shared_ptr<ByteStream>>()](const CountBytes& count) {
      *latest = count;
      if (*pipe == nullptr) *pipe = OpenPath(path, latest);
      return *pipe;
    };
    return file;
  }
  file.bytes = status.st_size;
  if (exists) file.modified = absl::TimeFromTimespec(status.st_mtim);
  file.open = [path](const CountBytes& count) {
    return OpenPath(path, std::make_shared<CountBytes>(count));
  };
  return file;
}

SavedFile UnreadableFile(std::string path, absl::Status failure) {
  return {.path = std::move(path), .open = [failure = std::move(failure)](const CountBytes&) {
            return std::make_shared<ByteStream>([failure](std::span<char>) { return failure; });
          }};
}

absl::Status ReadSavedText(const SavedFile& file, const CountBytes& count,
                           const std::function<bool(std::string_view text)>& take) {
  const std::shared_ptr<ByteStream> bytes = file.open(count);
  const std::string_view start = bytes->piece();
  const bool wide = start.starts_with("\xFF\xFE") && start.size() > 3 && start[3] == '\0';
  for (bool more = !start.empty(); more; more = bytes->Advance()) {
    if (!(wide ? take(FromUtf16(bytes->piece())) : take(bytes->piece()))) return absl::OkStatus();
  }
  return bytes->status();
}

}  // namespace firstfault
