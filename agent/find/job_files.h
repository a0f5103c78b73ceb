#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/naming/scheduler.h"

namespace firstfault {

// What a scheduler's hook wrote about one job, as NAME=VALUE lines: job, path (which may repeat),
// and optionally restart, nodes, uid, sluid and exit-status. Any other name is a label.
struct JobFile {
  std::shared_ptr<const ScheduledJob> job;
  std::vector<std::string> paths;
  // The user chose the paths, so only that user's files are read.
  std::optional<uid_t> owner;
  // Slurm's id for this run of the job, which may name its control group.
  std::string sluid;
  // It has an exit-status, which may be "unknown". The code is negative for a signal.
  bool ended = false;
  std::optional<int> exit_code;
};

absl::StatusOr<JobFile> ReadJobFile(const std::string& path);

}  // namespace firstfault
