#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/naming/scheduler.h"
#include "firstfault/v1/state.pb.h"
#include "rules/pattern.h"

namespace firstfault {

struct NamingOptions {
  std::string job;
  // A number is a restart count.
  std::string run;
  std::optional<std::uint32_t> rank;
  std::optional<std::uint32_t> local_rank;
  std::optional<std::uint32_t> world_size;
  // Such as /logs/{job}/rank{rank}.log.
  std::vector<std::string> path_patterns;
  // Each is NAME=VALUE.
  std::vector<std::string> labels;
};

// A file that may be a log.
struct LogPath {
  // With no symbolic links.
  std::string path;
  // As it was found, which may say more.
  std::string found_as;
  // The first folder below the watched one on the way to it, if there is one.
  std::string run_folder;
  // A scheduler's hook said whose it is.
  std::shared_ptr<const ScheduledJob> job;
};

struct LogName {
  // With no log and no generation.
  v1::LogIdentity identity;
  // Each run has a path of its own, so its text is not needed to tell runs apart.
  bool never_rewritten = false;
  // A flag, a scheduler or the path gave the job's id. Otherwise it is only a file's or folder's
  // name.
  bool job_is_stated = false;
};

// Works out a log's job, run and rank from flags, its path and the scheduler.
class Naming {
 public:
  static absl::StatusOr<Naming> Create(NamingOptions options, ScheduledJob scheduled);

  LogName Name(const LogPath& log) const;

 private:
  NamingOptions options_;
  ScheduledJob scheduled_;
  std::vector<std::shared_ptr<const Pattern>> patterns_;
};

// "/logs/*/rank*.log" for "/logs/{job}/rank{rank}.log".
std::string GlobOf(const std::string& path_pattern);

// Completes an observation that a decoder made.
void Identify(const v1::LogIdentity& identity, const std::string& source, const std::string& reader,
              v1::Observation& observation);

}  // namespace firstfault
