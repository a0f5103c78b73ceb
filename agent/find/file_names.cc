#include "agent/find/file_names.h"

#include <algorithm>
#include <tuple>

#include "rules/pattern.h"

namespace firstfault {
namespace {

const Pattern& RotationSuffix() {
  static const Pattern kSuffix(
      R"((?:\.(?P<number>\d{1,3})|[.-](?P<date>20\d\d-?\d\d-?\d\d(?:[-_T]?[\d_-]{2,11})?)|\.old)(?:\.gz)?$|\.gz$)");
  return kSuffix;
}

}  // namespace

bool LooksLikeLog(std::string_view name) {
  static const Pattern kOther(
      R"(^\.|^core(?:\.\d+)?$|tfevents|\.data-\d+-of-\d+$|\.(?:pt|pth|ckpt|safetensors|distcp|gguf|onnx|bin|idx|npy|npz|)"
      R"(pkl|pickle|h5|parquet|arrow|wandb|nsys-rep|tar|tgz|zip|zst|xz|bz2|so|a|cubin|png|jpe?g|mp4|pdf|)"
      R"(py|pyc|ipynb|sh|sbatch|c|cc|cpp|h|hpp|cu|cuh|md|rst|json|toml|ya?ml|db|db-wal|db-shm|sqlite|)"
      R"(tmp|swp|msgpack|mds|mdb|tfrecords?)(?:\.gz|\.part\d*|-\d+-of-\d+)?$)");
  return !kOther.In(name);
}

bool SurelyLog(std::string_view name) {
  static const Pattern kLog(R"(\.(?:log|out|err|[oe]\d+)(?:$|[.-])|std(?:out|err))");
  return kLog.In(name);
}

bool MayBeExport(std::string_view name) {
  static const Pattern kExport(R"(^[^.].*\.(?:ipynb|json)$)");
  return kExport.In(name);
}

bool NamedAsData(std::string_view name) {
  return std::ranges::any_of(std::array{".json", ".jsonl", ".ndjson", ".csv", ".tsv"},
                             [&](const char* ending) { return name.ends_with(ending); });
}

bool MayBeArchive(std::string_view name) {
  const std::string_view stem = WithoutArchiveEnding(name);
  return stem.size() < name.size() && (LooksLikeLog(stem) || MayBeExport(stem));
}

std::string_view WithoutCompression(std::string_view path) {
  for (const std::string_view ending : kCompressionEndings) {
    if (path.ends_with(ending)) return path.substr(0, path.size() - ending.size());
  }
  return path;
}

std::string_view WithoutArchiveEnding(std::string_view path) {
  const std::string_view plain = WithoutCompression(path);
  for (const std::string_view ending : {".tar", ".zip", ".tgz", ".tbz2", ".txz", ".tzst"}) {
    if (plain.ends_with(ending)) return plain.substr(0, plain.size() - ending.size());
  }
  return path;
}

std::optional<std::string> RotatedFrom(std::string_view path) {
  const auto suffix = RotationSuffix().Find(path);
  if (!suffix) return std::nullopt;
  return std::string(path.substr(0, path.size() - suffix->whole().size()));
}

bool IsNumberedRotation(std::string_view path) {
  const auto suffix = RotationSuffix().Find(path);
  return suffix && suffix->Text("number");
}

bool RotatedEarlier(std::string_view a, std::string_view b) {
  const auto key = [](std::string_view path) {
    const auto suffix = RotationSuffix().Find(path);
    // A name with no suffix is the live file's, which comes last.
    if (!suffix) return std::tuple(std::int64_t{1}, std::string_view(), path);
    return std::tuple(-std::int64_t{suffix->Number("number").value_or(0)},
                      suffix->Text("date").value_or(""), path);
  };
  return key(a) < key(b);
}

std::optional<PairMember> AsPairMember(std::string_view path) {
  // stdout.log, rank.3/stdout, train.out, and PBS's train.o4711.
  static const Pattern kRole(
      R"((?:std(?P<long>out|err)(?:\.log|\.txt)?|\.(?P<plain>out|err)|\.(?P<short>[oe])\d+)$)");
  const auto match = kRole.Find(path);
  if (!match) return std::nullopt;
  const std::string_view role = match->Text("long").value_or(
      match->Text("plain").value_or(match->Text("short").value_or("")));
  const bool is_stderr = role.starts_with('e');
  const auto with = [&](std::string_view other) {
    return std::string(path).replace(role.data() - path.data(), role.size(), other);
  };
  const std::string_view other = is_stderr ? "out" : "err";
  return PairMember{with("*"), with(other.substr(0, role.size())), is_stderr};
}

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string FolderOf(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<std::size_t>(slash, 1)));
}

bool IsWithin(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || folder.ends_with('/') || path[folder.size()] == '/');
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  return std::string(folder).append(folder.ends_with('/') ? "" : "/").append(name);
}

}  // namespace firstfault
