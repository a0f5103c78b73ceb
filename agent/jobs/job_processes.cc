#include "agent/jobs/job_processes.h"

#include <algorithm>

#include "agent/follow/open_file.h"

namespace firstfault {

std::vector<pid_t> JobProcesses::Of(const KnownJob& job) {
  std::vector<pid_t> found;
  for (const auto& [path, writer] : job.files)
    std::ranges::copy(files().WritersOf(path), std::back_inserter(found));
  if (job.scheduled) {
    for (const auto& [pid, process] : processes().all()) {
      if (IsOwner(job, OwnerOf(pid, processes()))) found.push_back(pid);
    }
  }
  std::ranges::copy(processes().Below(found), std::back_inserter(found));
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

bool JobProcesses::WouldShow(const KnownJob& job) {
  return job.own_disk && job.here && !job.files.empty() &&
         files().Shows(StampOf(job.files.begin()->first).value_or(Stamp()).owner);
}

bool JobProcesses::AnyIsStopped(const std::vector<pid_t>& pids) {
  return std::ranges::any_of(pids, [&](pid_t pid) { return processes().all().at(pid).stopped; });
}

}  // namespace firstfault
