#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "agent/jobs/job_processes.h"
#include "agent/jobs/stall_clock.h"
#include "agent/read/reader.h"
#include "agent/read/sink.h"

namespace firstfault {

// Tells when an exception that looks uncaught was the end of its job. With no launcher and no
// scheduler, nothing else would say so.
class Crashes {
 public:
  // `note` is from TakeNote, or empty. `reader` must outlive it.
  Crashes(const Reader& reader, const std::string& note);

  void Hear(std::span<const v1::Observation> observations);
  // Returns whether it sent anything.
  bool Step(absl::Time now, const KnownJobs& jobs, JobProcesses& host, Sink& sink);
  // How soon to step again.
  absl::Duration interval() const { return interval_; }
  // The exceptions that are still undecided, if they have changed.
  std::optional<std::string> TakeNote();

 private:
  struct Watch {
    // An outline of the part that has the exception.
    std::optional<v1::Observation> exception;
    StallClock clock{absl::InfiniteDuration()};
    std::uint64_t written = 0;
    absl::Duration longest_pause;
    absl::Time last_work = absl::InfinitePast();

    // When a process was first looked for that has the logs open, and whether one was ever seen.
    std::optional<absl::Time> looked_at;
    bool held = false;
  };

  void HearExceptions(const v1::Observation& observation);
  void HearWork(const v1::Observation& observation, Watch& watch);
  void Drop(Watch& watch);
  static std::optional<std::string> Decide(absl::Time now, const KnownJob& job, JobProcesses& host,
                                           Watch& watch);

  const Reader& reader_;
  std::map<std::string, Watch> watches_;
  absl::Duration interval_ = absl::InfiniteDuration();
  bool changed_ = false;
};

}  // namespace firstfault
