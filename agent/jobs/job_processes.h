#pragma once

#include <optional>
#include <vector>

#include "agent/jobs/jobs.h"
#include "agent/jobs/processes.h"

namespace firstfault {

// Which of this host's processes are a job's. It looks at /proc once, when it is first asked.
class JobProcesses {
 public:
  // Those that have one of its logs open or are in its control group, and all below them.
  std::vector<pid_t> Of(const KnownJob& job);
  // Whether a process that had one of the job's logs open would be found.
  bool WouldShow(const KnownJob& job);
  bool AnyIsStopped(const std::vector<pid_t>& pids);

 private:
  const Processes& processes() { return processes_ ? *processes_ : processes_.emplace(); }
  const OpenFiles& files() { return files_ ? *files_ : files_.emplace(processes()); }

  std::optional<Processes> processes_;
  std::optional<OpenFiles> files_;
};

}  // namespace firstfault
