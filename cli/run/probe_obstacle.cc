#include "cli/run/probe_obstacle.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <vector>

#include "absl/strings/str_split.h"
#include "agent/jobs/processes.h"
#include "base/text.h"
#include "cli/run/probe.h"

namespace firstfault {
namespace {

constexpr char kInstallIt[] = "install firstfault's wheel in the job's environment";

std::vector<std::string> ProcessList(pid_t pid, const char* name) {
  return absl::StrSplit(ProcessFile(pid, name), '\0');
}

// The letters of the options that Python itself was given, such as "-u-I" for `python -u -I a.py`.
std::string PythonsOptions(const std::vector<std::string>& words) {
  std::string letters;
  for (std::size_t i = 1; i < words.size() && words[i].starts_with('-'); ++i) {
    if (words[i].starts_with("--")) break;
    const std::size_t with_value = words[i].find_first_of("cmWX");
    letters += words[i].substr(0, with_value);
    if (with_value == std::string::npos) continue;
    if (words[i][with_value] == 'c' || words[i][with_value] == 'm') break;
    if (with_value + 1 == words[i].size()) ++i;
  }
  return letters;
}

std::optional<std::string> ValueAmong(const std::vector<std::string>& variables,
                                      const std::string& name) {
  for (const std::string& variable : variables) {
    if (variable.starts_with(name + "=")) return variable.substr(name.size() + 1);
  }
  return std::nullopt;
}

// Among the files that the process sees, which may be a container's.
bool HasSitecustomize(pid_t pid, const std::string& folder) {
  const char* from = folder.starts_with('/') ? "root" : "cwd";
  std::error_code error;
  return std::filesystem::exists(fmt::format("/proc/{}/{}/{}/sitecustomize.py", pid, from, folder),
                                 error);
}

std::string ObstacleInPath(pid_t pid, const std::string& path) {
  const std::vector<std::string> folders = absl::StrSplit(path, ':');
  const auto ours = std::ranges::find_if(
      folders, [](const std::string& folder) { return folder.ends_with("/firstfault/inject"); });
  if (ours == folders.end()) {
    return fmt::format(
        "the job replaced PYTHONPATH; add to it, as in PYTHONPATH=$PYTHONPATH:src, or {}",
        kInstallIt);
  }
  const auto first = std::ranges::find_if(
      folders, [&](const std::string& folder) { return HasSitecustomize(pid, folder); });
  if (first < ours) {
    return fmt::format(
        "the job's own sitecustomize.py comes first on PYTHONPATH; put its folder last, or {}",
        kInstallIt);
  }
  // A process that is ending shows no files at all.
  if (first > ours && IsPython(pid))
    return fmt::format("the job's container cannot see the probe's folder; {}", kInstallIt);
  return "";
}

}  // namespace

bool IsPython(pid_t pid) {
  std::error_code error;
  const std::filesystem::path program =
      std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), error);
  return program.filename().string().starts_with("python");
}

std::string ProbeObstacleIn(pid_t pid) {
  const std::vector<std::string> variables = ProcessList(pid, "environ");
  const std::vector<std::string> words = ProcessList(pid, "cmdline");
  // A process that is starting or ending shows neither.
  if (words.size() == 1) return "";
  const std::string options = PythonsOptions(words);
  if (Contains(options, "S")) return "python -S runs no start-up code; call firstfault.enable()";
  if (const std::size_t at = options.find_first_of("IE"); at != std::string::npos)
    return fmt::format("python -{} ignores PYTHONPATH; {}", options[at], kInstallIt);

  // A process may have written its title over its variables.
  if (variables.size() > 1 && !Contains(variables.front(), "=")) return "";
  const std::optional<std::string> path = ValueAmong(variables, "PYTHONPATH");
  if (!path && !ValueAmong(variables, kProbeRunsVariable)) {
    return fmt::format("the job cleared its environment; pass on PYTHONPATH and {}",
                       kProbeRunsVariable);
  }
  return ObstacleInPath(pid, path.value_or(""));
}

}  // namespace firstfault
