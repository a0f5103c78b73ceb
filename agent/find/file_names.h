#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

// What a file's name alone says about it.
namespace firstfault {

// False for checkpoints, data, source code and the like, which are not read from a folder.
bool LooksLikeLog(std::string_view name);
// It is read whatever its bytes look like.
bool SurelyLog(std::string_view name);
// A notebook, or JSON that a log service may have written.
bool MayBeExport(std::string_view name);
// JSON or CSV of any kind.
bool NamedAsData(std::string_view name);
// A tar or zip file, unless it is a checkpoint such as "model.pth.tar".
bool MayBeArchive(std::string_view name);

inline constexpr std::array<std::string_view, 7> kCompressionEndings = {
    ".gz", ".bz2", ".xz", ".lzma", ".zst", ".zstd", ".lz4"};
// "train.log" for "train.log.xz".
std::string_view WithoutCompression(std::string_view path);
// "logs" for "logs.tar.gz" and "logs.zip".
std::string_view WithoutArchiveEnding(std::string_view path);

// "train.log" for "train.log.1", "train.log-20250304" and "0.log.20250304-100000.gz".
std::optional<std::string> RotatedFrom(std::string_view path);

bool IsNumberedRotation(std::string_view path);

// Orders the rotations of one file. The highest number is the oldest, as with logrotate.
bool RotatedEarlier(std::string_view a, std::string_view b);

// One of a stdout and stderr pair, judging by its name.
struct PairMember {
  std::string log;
  std::string partner;
  bool is_stderr;
};
std::optional<PairMember> AsPairMember(std::string_view path);

std::string_view BaseName(std::string_view path);
std::string FolderOf(std::string_view path);
bool IsWithin(std::string_view path, std::string_view folder);
std::string JoinPath(std::string_view folder, std::string_view name);

}  // namespace firstfault
