#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "agent/jobs/rhythm.h"
#include "agent/read/fed_log.h"
#include "cli/run/torchrun_logs.h"
#include "report/build.h"

namespace firstfault {

// Keeps what `firstfault run` finds, for its own report, and passes it on.
class RunResults : public Sink {
 public:
  // `uplink` may be null.
  RunResults(std::string job, Sink* uplink);

  void Observe(std::vector<v1::Observation> observations) override;
  void Cover(const v1::JobCoverage& coverage) override;

  const std::optional<v1::Alert>& first_failure() const { return first_failure_; }
  // Whether an assert or a GPU fault has been heard of since the last call.
  bool TakeFailureNews() { return std::exchange(failure_news_, false); }
  // When the latest attempt met its first of those after `since`, unless `latest` has followed it.
  std::optional<absl::Time> FailedAt(absl::Time since,
                                     const std::optional<TorchrunLogs::Attempt>& latest) const;
  // When the job's steps last went on, and how long it may rightly be silent after a GPU failure.
  // That is none, if the failure is beyond doubt.
  absl::Time last_work() const { return last_work_; }
  absl::Duration Patience() const {
    return sure_of_failure_ ? absl::ZeroDuration() : 3 * longest_pause_;
  }
  // Whether a worker's own file has shown anything.
  bool heard_workers_files() const { return !in_files_.empty(); }
  Rhythm& rhythm() { return rhythm_; }
  // How soon the report should be looked at for concerns, by what was heard since the last call.
  absl::Duration TakeConcernNews() {
    return std::exchange(concern_news_, absl::InfiniteDuration());
  }
  v1::JobReport Report(const ReportOptions& options) const;

 private:
  void NoteWork(const v1::Observation& observation);
  bool RepeatsAFile(const v1::Observation& observation) const;

  std::string job_;
  Sink* uplink_;
  // srun's label for the lines of this node's launcher.
  std::string own_task_;
  std::map<std::string, v1::Observation> observations_;
  // What each worker's own files have shown, by local rank.
  std::map<std::uint32_t, std::set<std::string>> in_files_;
  v1::AgentCoverage coverage_;
  std::optional<v1::Alert> first_failure_;
  bool failure_news_ = false;
  bool sure_of_failure_ = false;
  absl::Time last_work_ = absl::InfinitePast();
  absl::Duration longest_pause_;
  Rhythm rhythm_;
  absl::Duration concern_news_ = absl::InfiniteDuration();
};

}  // namespace firstfault
