#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "agent/follow/watcher.h"

namespace firstfault {

// What an agent knows of one job, from its logs and from a scheduler's job file.
struct KnownJob {
  // Its id, labels and latest run, with no log and no writer.
  v1::LogIdentity identity;
  // Its files, and what is stated about the writer of each.
  std::map<std::string, v1::Writer> files;
  // Its pods' uids, its SLUID and other launches.
  std::set<std::string> launches;
  absl::Time last_write = absl::InfinitePast();
  // Changes whenever one of its files does.
  std::uint64_t written = 0;
  // Nothing suggests that it runs only on other hosts.
  bool here = false;
  // So a call on its files cannot hang with a file server.
  bool own_disk = true;
  // A job file says that it is running.
  bool scheduled = false;
  // When a job file said that it is not.
  std::optional<absl::Time> ended_at;
  std::optional<int> exit_code;
};

// By id.
using KnownJobs = std::map<std::string, KnownJob>;

// `folder` holds job files, or is empty.
void AddJobFiles(const std::string& folder, const Naming& naming, KnownJobs& jobs);
void AddLogs(const Watcher& watcher, const std::string& host, KnownJobs& jobs);

// The Slurm job (by number or by SLUID), pod or container that a control group's path names, or "".
std::string OwnerOfCgroup(std::string_view cgroup);
bool IsOwner(const KnownJob& job, const std::string& owner);

}  // namespace firstfault
