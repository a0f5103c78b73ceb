#include "agent/saved/saved_logs.h"

#include <fcntl.h>
#include <unistd.h>
#include <utf8.h>
#include <zlib.h>

#include <cstring>
#include <memory>
#include <span>

#include "agent/follow/open_file.h"
#include "agent/read/read_buffer.h"
#include "agent/saved/mapped_text.h"

namespace firstfault {
namespace {

std::string FromUtf16(std::string_view bytes) {
  std::u16string units(bytes.size() / 2, u'\0');
  std::memcpy(units.data(), bytes.data(), units.size() * 2);
  // A piece may end inside a pair, and nothing that we parse needs one.
  for (char16_t& unit : units) unit = unit >= 0xD800 && unit < 0xE000 ? u'\uFFFD' : unit;
  return utf8::utf16to8(units);
}

}  // namespace

absl::Status ReadSavedText(
    const std::string& path,
    const std::function<bool(std::string_view text, std::uint64_t stored)>& take) {
  const int descriptor = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return absl::NotFoundError(std::strerror(errno));
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzdopen(descriptor, "rb"), gzclose);

  thread_local ReadBuffer room;
  const std::span<char> buffer = room.For(0);
  bool wide = false;
  z_off_t stored = 0;
  for (bool first = true;; first = false) {
    const int size = gzread(file.get(), buffer.data(), buffer.size());
    if (size <= 0) break;
    const std::string_view bytes(buffer.data(), size);
    if (first && (bytes.starts_with("\x28\xB5\x2F\xFD") ||
                  bytes.starts_with("\xFD"
                                    "7zXZ") ||
                  bytes.starts_with("BZh91AY") || bytes.starts_with("PK\x03\x04"))) {
      return absl::UnimplementedError("it is compressed, and not with gzip; unpack it first");
    }
    wide = wide || (first && bytes.starts_with("\xFF\xFE") && bytes.size() > 3 && bytes[3] == '\0');
    const z_off_t reached =
        gzdirect(file.get()) != 0 ? stored + size : std::max(gzoffset(file.get()), stored);
    if (!(wide ? take(FromUtf16(bytes), reached - stored) : take(bytes, reached - stored))) break;
    stored = reached;
    if (first && !wide && gzdirect(file.get()) != 0 && path != "-" &&
        WorthMapping(path, descriptor))
      return TakeMapped(descriptor, stored,
                        [&](std::string_view text) { return take(text, text.size()); });
  }
  int error = Z_OK;
  gzerror(file.get(), &error);
  if (error == Z_ERRNO) return absl::UnavailableError(std::strerror(errno));
  return error == Z_OK ? absl::OkStatus()
                       : absl::DataLossError("its compressed data is damaged or cut short");
}

std::optional<absl::Time> WrittenBy(const std::string& path) {
  const std::optional<Stamp> stamp = StampOf(path);
  return stamp ? std::optional(absl::FromUnixNanos(stamp->modified_ns)) : std::nullopt;
}

}  // namespace firstfault
