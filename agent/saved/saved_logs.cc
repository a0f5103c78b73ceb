#include "agent/saved/saved_logs.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "agent/find/file_names.h"
#include "agent/saved/file_search.h"

namespace firstfault {
namespace {

// Paths with no ending for their compression.
using ByPlainPath = std::map<std::string, const SavedFiles::Found*>;

// By the path that they had while they were being written, and oldest first.
std::map<std::string, std::vector<std::string>> GroupRotations(const ByPlainPath& files) {
  std::map<std::string, std::vector<std::string>> rotations;
  for (const auto& [path, found] : files) {
    const std::optional<std::string> origin = RotatedFrom(path);
    rotations[origin && files.contains(*origin) ? *origin : path].push_back(path);
  }
  for (auto& [live, chain] : rotations) {
    const auto newest = std::ranges::partition(
        chain, [&name = live](const std::string& path) { return path != name; });
    std::sort(chain.begin(), newest.begin(), RotatedEarlier);
  }
  return rotations;
}

}  // namespace

absl::StatusOr<SavedLogs> CollectLogs(const std::vector<std::string>& paths) {
  absl::StatusOr<SavedFiles> found = FindSavedFiles(paths);
  if (!found.ok()) return found.status();
  // A file comes before its compressed twin, and so takes its place.
  ByPlainPath files;
  for (const auto& [path, file] : found->by_path) files.emplace(WithoutCompression(path), &file);

  std::map<std::string, SavedLog> logs;
  for (const auto& [live, chain] : GroupRotations(files)) {
    const std::optional<PairMember> member = AsPairMember(live);
    const bool is_stderr = member && member->is_stderr;
    const std::string name = member ? member->log : live;
    SavedLog& log = logs[name];
    log.name = name;
    const SavedFiles::Origin& origin = files[chain.back()]->origin;
    std::error_code error;
    log.place = {std::filesystem::absolute(live, error).lexically_normal().string(), live,
                 origin.folder.value_or("")};
    log.named |= !origin.folder;
    if (log.group.empty() || !is_stderr) log.group = origin.group.empty() ? live : origin.group;
    std::vector<SavedFile>& source =
        *log.files.emplace(is_stderr ? log.files.end() : log.files.begin());
    for (const std::string& path : chain) log.bytes += source.emplace_back(files[path]->file).bytes;
  }
  SavedLogs result{.warnings = std::move(found->warnings)};
  result.logs.reserve(logs.size());
  for (auto& [name, log] : logs) result.logs.push_back(std::move(log));
  return result;
}

}  // namespace firstfault
