#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace firstfault {

// This host's processes at one moment, as far as /proc shows them to this user.
class Processes {
 public:
  struct Process {
    std::string name;
    pid_t parent = 0;
    // By a signal or a debugger.
    bool stopped = false;
  };

  Processes();

  const std::map<pid_t, Process>& all() const { return all_; }
  // All that descend from these, parents first.
  std::vector<pid_t> Below(const std::vector<pid_t>& roots) const;
  // Forgets every process that does not descend from this one.
  void KeepBelow(pid_t root);

 private:
  std::map<pid_t, Process> all_;
};

// Who has which file or pipe open. It takes a look at every descriptor on the host.
class OpenFiles {
 public:
  explicit OpenFiles(const Processes& processes);

  std::vector<pid_t> WritersOf(const std::string& path) const;
  bool HasWriterIn(const std::string& folder) const;
  // Whether this user may see the descriptors of that one's processes.
  bool Shows(uid_t user) const;
  // Where a process's output may go, nearest first: its own files, then those of its parent and of
  // whoever reads its pipes, and so on.
  std::vector<std::set<std::string>> OutputsOf(pid_t pid, const Processes& processes) const;

 private:
  std::map<pid_t, std::set<std::string>> written_;
  std::multimap<std::string, pid_t> writers_;
  std::multimap<std::string, pid_t> pipe_readers_;
  std::set<uid_t> hidden_;
  // As in a container, whose jobs are outside it.
  bool alone_;
};

// Each is empty if it cannot be read.
std::string ProcessFile(pid_t pid, const char* name);
std::string CgroupOf(pid_t pid);
// As OwnerOfCgroup, but it turns a SLUID into the job's number while that job has a step here.
std::string OwnerOfLiveCgroup(std::string_view cgroup, const Processes& processes);
// The same for a process's control group.
std::string OwnerOf(pid_t pid, const Processes& processes);

}  // namespace firstfault
