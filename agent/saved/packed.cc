#include "agent/saved/packed.h"

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include <clocale>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace firstfault {
namespace {

absl::Status Damaged(const char* detail) {
  const absl::string_view said = absl::StripAsciiWhitespace(detail == nullptr ? "" : detail);
  return absl::DataLossError(absl::StrCat("its packed data is damaged or cut short",
                                          said.empty() ? "" : absl::StrCat(" (", said, ")")));
}

// libarchive's own gzip reader ignores the checksum. It also drops the last 64 KiB of a file that
// is cut short, which is where the failure would be. So zlib is used directly.
class GzipReader {
 public:
  static bool Recognises(std::string_view start) { return start.starts_with("\x1f\x8b"); }

  explicit GzipReader(std::shared_ptr<ByteStream> input) : input_(std::move(input)) {
    constexpr int kWithGzipHeader = 16;
    inflateInit2(&stream_, MAX_WBITS + kWithGzipHeader);
    TakePiece();
  }
  ~GzipReader() { inflateEnd(&stream_); }
  GzipReader(const GzipReader&) = delete;
  GzipReader& operator=(const GzipReader&) = delete;

  absl::StatusOr<std::size_t> Read(std::span<char> room) {
    stream_.next_out = reinterpret_cast<Bytef*>(room.data());
    stream_.avail_out = room.size();
    while (stream_.avail_out == room.size()) {
      if (stream_.avail_in == 0 && input_->Advance()) TakePiece();
      if (result_ == Z_STREAM_END) {
        // Another stream may follow, or NULs that pad the file.
        if (!input_->status().ok() && stream_.avail_in == 0) return input_->status();
        if (stream_.avail_in == 0 || *stream_.next_in == 0) return 0;
        inflateReset(&stream_);
      } else if (result_ != Z_OK) {
        return input_->status().ok() ? Damaged(stream_.msg) : input_->status();
      }
      result_ = inflate(&stream_, Z_NO_FLUSH);
    }
    return room.size() - stream_.avail_out;
  }

 private:
  void TakePiece() {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input_->piece().data()));
    stream_.avail_in = input_->piece().size();
  }

  std::shared_ptr<ByteStream> input_;
  z_stream stream_{};
  int result_ = Z_OK;
};

// Files that were joined with `cat` hold more entries after the first tar's end.
int SupportTars(archive* handle) {
  archive_read_support_format_tar(handle);
  return archive_read_set_format_option(handle, "tar", "read_concatenated_archives", "1");
}

}  // namespace

// One of libarchive's readers, fed from pieces.
class LibarchiveReader {
 public:
  using Support = int (*)(archive*);

  // Callers name each form, since libarchive's "all" would start programs and link in libxml2.
  LibarchiveReader(std::shared_ptr<ByteStream> input, std::initializer_list<Support> forms)
      : input_(std::move(input)) {
    for (const Support support : forms) support(handle());
    opened_ = archive_read_open(handle(), this, nullptr, Supply, nullptr) == ARCHIVE_OK;
  }

  archive* handle() const { return handle_.get(); }
  bool opened() const { return opened_; }

  // A failure of the input explains any that follows from it.
  absl::Status Failure() const {
    return input_->status().ok() ? Damaged(archive_error_string(handle())) : input_->status();
  }

  absl::StatusOr<std::size_t> Read(std::span<char> room) {
    const la_ssize_t size = archive_read_data(handle(), room.data(), room.size());
    if (size < 0) return Failure();
    return size;
  }

 private:
  static la_ssize_t Supply(archive* /*handle*/, void* self, const void** bytes) {
    auto& reader = *static_cast<LibarchiveReader*>(self);
    if (std::exchange(reader.started_, true) && !reader.input_->Advance()) return 0;
    *bytes = reader.input_->piece().data();
    return std::ssize(reader.input_->piece());
  }

  std::shared_ptr<ByteStream> input_;
  std::unique_ptr<archive, Support> handle_{archive_read_new(), archive_read_free};
  bool started_ = false;
  bool opened_ = false;
};

std::shared_ptr<ByteStream> Decompressed(std::shared_ptr<ByteStream> stored) {
  if (stored->piece().empty()) return stored;
  if (GzipReader::Recognises(stored->piece())) {
    return std::make_shared<ByteStream>([gzip = std::make_shared<GzipReader>(std::move(stored))](
                                            std::span<char> room) { return gzip->Read(room); });
  }
  const std::shared_ptr<LibarchiveReader> reader(new LibarchiveReader(
      stored, {archive_read_support_filter_bzip2, archive_read_support_filter_lz4,
               archive_read_support_filter_lzma, archive_read_support_filter_xz,
               archive_read_support_filter_zstd, archive_read_support_format_raw,
               archive_read_support_format_empty}));
  if (reader->opened() && archive_filter_code(reader->handle(), 0) == ARCHIVE_FILTER_NONE)
    return stored;
  archive_entry* only = nullptr;
  const int found =
      reader->opened() ? archive_read_next_header(reader->handle(), &only) : ARCHIVE_FATAL;
  return std::make_shared<ByteStream>(
      [reader, found](std::span<char> room) -> absl::StatusOr<std::size_t> {
        if (found == ARCHIVE_EOF) return 0;
        return found == ARCHIVE_OK ? reader->Read(room) : reader->Failure();
      });
}

std::optional<Archive> Archive::Open(std::shared_ptr<ByteStream> bytes) {
  // A log that was truncated under its writer starts with NULs, and would pass for an empty tar.
  if (bytes->piece().empty() || bytes->piece().starts_with('\0')) return std::nullopt;
  std::shared_ptr<LibarchiveReader> reader(new LibarchiveReader(
      std::move(bytes), {SupportTars, archive_read_support_format_zip_streamable}));
  return reader->opened() ? std::optional(Archive(std::move(reader))) : std::nullopt;
}

absl::StatusOr<std::optional<Archive::Entry>> Archive::Next() {
  // libarchive gives names in the thread's locale, and drops those that it cannot express.
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  archive* handle = reader_->handle();
  archive_entry* header = nullptr;
  const locale_t before = uselocale(kUtf8);
  const int result = archive_read_next_header(handle, &header);
  Entry entry;
  if (result == ARCHIVE_OK || result == ARCHIVE_WARN) {
    const char* name = archive_entry_pathname(header);
    const char* link = archive_entry_symlink(header);
    entry.name = name != nullptr ? name : absl::StrCat("entry-", archive_file_count(handle));
    entry.link = link != nullptr ? link : "";
    entry.is_file = archive_entry_filetype(header) == AE_IFREG;
    entry.size = std::max<la_int64_t>(archive_entry_size(header), 0);
    if (archive_entry_mtime(header) > 0)
      entry.modified = absl::FromTimeT(archive_entry_mtime(header));
  }
  uselocale(before);

  if (result == ARCHIVE_OK || result == ARCHIVE_WARN) return entry;
  // A whole tar ends with a mark, and one that was cut between two entries does not.
  const bool cut = (archive_format(handle) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR &&
                   archive_filter_bytes(handle, 0) == archive_read_header_position(handle);
  if (result != ARCHIVE_EOF || cut) return reader_->Failure();
  return std::nullopt;
}

std::shared_ptr<ByteStream> Archive::Contents() {
  return std::make_shared<ByteStream>([reader = reader_](std::span<char> room) {
    absl::StatusOr<std::size_t> size = reader->Read(room);
    if (!size.ok() && archive_read_has_encrypted_entries(reader->handle()) > 0)
      size = absl::PermissionDeniedError("it is encrypted; unpack it first");
    return size;
  });
}

}  // namespace firstfault
