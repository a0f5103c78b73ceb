#include "agent/jobs/processes.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>

#include "absl/strings/numbers.h"
#include "agent/jobs/jobs.h"

namespace firstfault {
namespace {

// The job whose step started this process. It serves where Slurm has no control groups.
std::string SlurmJobAbove(pid_t pid, const Processes& processes) {
  // Its title is "slurmstepd: [4711.0]". Any user may take that title, but not root's uid.
  constexpr std::string_view kTitle = "slurmstepd: [";
  std::set<pid_t> seen;
  for (auto it = processes.all().find(pid);
       it != processes.all().end() && seen.insert(it->first).second;
       it = processes.all().find(it->second.parent)) {
    const std::string title = ProcessFile(it->first, "cmdline");
    struct stat owner {};
    if (title.starts_with(kTitle) &&
        stat(fmt::format("/proc/{}", it->first).c_str(), &owner) == 0 && owner.st_uid == 0)
      return title.substr(kTitle.size(), title.find('.') - kTitle.size());
  }
  return "";
}

}  // namespace

std::string ProcessFile(pid_t pid, const char* name) {
  std::ostringstream text;
  text << std::ifstream(fmt::format("/proc/{}/{}", pid, name)).rdbuf();
  return text.str();
}

std::string CgroupOf(pid_t pid) { return ProcessFile(pid, "cgroup"); }

std::string OwnerOfLiveCgroup(std::string_view cgroup, const Processes& processes) {
  std::string owner = OwnerOfCgroup(cgroup);
  // Numbers and the ids of pods and containers have no 's'.
  if (!owner.starts_with('s')) return owner;
  // A step's slurmstepd is in the job's control group, and has the job's number in its title.
  for (const auto& [pid, process] : processes.all()) {
    if (process.name != "slurmstepd" || OwnerOfCgroup(CgroupOf(pid)) != owner) continue;
    if (std::string number = SlurmJobAbove(pid, processes); !number.empty()) return number;
  }
  return owner;
}

std::string OwnerOf(pid_t pid, const Processes& processes) {
  std::string owner = OwnerOfLiveCgroup(CgroupOf(pid), processes);
  return owner.empty() ? SlurmJobAbove(pid, processes) : owner;
}

Processes::Processes() {
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    pid_t pid = 0;
    if (!absl::SimpleAtoi(entry->path().filename().string(), &pid)) continue;
    // "812 (any name) S 790 ..."
    const std::string stat = ProcessFile(pid, "stat");
    const std::size_t name = stat.find('(') + 1;
    const std::size_t name_end = stat.rfind(')');
    if (name_end == std::string::npos) continue;
    Process process{stat.substr(name, name_end - name)};
    char state = 0;
    std::istringstream(stat.substr(name_end + 1)) >> state >> process.parent;
    process.stopped = state == 'T' || state == 't';
    all_[pid] = std::move(process);
  }
}

std::vector<pid_t> Processes::Below(const std::vector<pid_t>& roots) const {
  std::multimap<pid_t, pid_t> children;
  for (const auto& [pid, process] : all_) children.emplace(process.parent, pid);
  std::set<pid_t> seen(roots.begin(), roots.end());
  std::vector<pid_t> found = roots;
  for (std::size_t i = 0; i < found.size(); ++i) {
    for (auto [child, end] = children.equal_range(found[i]); child != end; ++child) {
      if (seen.insert(child->second).second) found.push_back(child->second);
    }
  }
  return {found.begin() + std::ssize(roots), found.end()};
}

void Processes::KeepBelow(pid_t root) {
  std::map<pid_t, Process> below;
  for (const pid_t pid : Below({root})) below.insert(all_.extract(pid));
  all_ = std::move(below);
}

OpenFiles::OpenFiles(const Processes& processes) : alone_(processes.all().size() <= 2) {
  for (const auto& [pid, process] : processes.all()) {
    const std::string folder = fmt::format("/proc/{}/fd", pid);
    std::error_code error;
    std::error_code link_error;
    // None of these calls touches the file system that a file is on, which may hang.
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::string path = std::filesystem::read_symlink(entry->path(), link_error);
      if (link_error == std::errc::permission_denied) break;
      struct stat link {};
      if (link_error || lstat(entry->path().c_str(), &link) != 0) continue;
      // A link has its descriptor's mode.
      if ((link.st_mode & S_IWUSR) != 0) {
        if (written_[pid].insert(path).second) writers_.emplace(path, pid);
      } else if (path.starts_with("pipe:")) {
        pipe_readers_.emplace(path, pid);
      }
    }
    const bool denied =
        error == std::errc::permission_denied || link_error == std::errc::permission_denied;
    if (struct stat owner{}; denied && stat(folder.c_str(), &owner) == 0)
      hidden_.insert(owner.st_uid);
  }
}

bool OpenFiles::Shows(uid_t user) const {
  return !alone_ && (user == geteuid() || !hidden_.contains(user));
}

std::vector<pid_t> OpenFiles::WritersOf(const std::string& path) const {
  std::vector<pid_t> found;
  for (auto [it, end] = writers_.equal_range(path); it != end; ++it) found.push_back(it->second);
  return found;
}

bool OpenFiles::HasWriterIn(const std::string& folder) const {
  const auto first = writers_.lower_bound(folder + '/');
  return first != writers_.end() && first->first.starts_with(folder + '/');
}

std::vector<std::set<std::string>> OpenFiles::OutputsOf(pid_t pid,
                                                        const Processes& processes) const {
  std::vector<std::set<std::string>> outputs;
  std::set<pid_t> seen = {0, 1, pid};
  for (std::vector<pid_t> ring = {pid}; !ring.empty();) {
    std::set<std::string>& paths = outputs.emplace_back();
    for (const pid_t member : std::exchange(ring, {})) {
      const auto written = written_.find(member);
      if (written == written_.end()) continue;
      paths.insert(written->second.begin(), written->second.end());
      const pid_t parent = processes.all().at(member).parent;
      if (seen.insert(parent).second) ring.push_back(parent);
    }
    for (const std::string& path : paths) {
      for (auto [reader, end] = pipe_readers_.equal_range(path); reader != end; ++reader) {
        if (seen.insert(reader->second).second) ring.push_back(reader->second);
      }
    }
  }
  return outputs;
}

}  // namespace firstfault
