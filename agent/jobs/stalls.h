#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/jobs/job_processes.h"
#include "agent/jobs/side_log.h"
#include "agent/jobs/stall_clock.h"
#include "agent/read/sink.h"

namespace firstfault {

// Tells of the jobs that are known to run, and whose logs have all stopped growing.
class Stalls {
 public:
  // `saved` is from Save, or empty. `reader` must outlive it.
  Stalls(absl::Duration stall_after, const Reader& reader, const std::string& saved);

  // Returns whether Save has changed.
  bool Step(absl::Time now, const KnownJobs& jobs, JobProcesses& host, Sink& sink);
  absl::Duration interval() const { return StallClock(stall_after_).interval(); }
  // What a job prints as it is stopped from outside does not end its stall.
  void HeardStop(const std::string& job);
  // The stalls that stand, so that a restart neither repeats one nor fails to withdraw it.
  std::string Save() const;

 private:
  struct Watch {
    StallClock clock;
    std::optional<std::uint64_t> written;
    // What was sent, while it stands.
    std::optional<v1::Observation> stall;
  };

  void Withdraw(Watch& watch, absl::Time now, Sink& sink) const;

  absl::Duration stall_after_;
  const Reader& reader_;
  std::map<std::string, Watch> watches_;
};

}  // namespace firstfault
