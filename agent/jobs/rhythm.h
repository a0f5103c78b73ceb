#pragma once

#include <optional>
#include <string>

#include "agent/jobs/stall_clock.h"
#include "firstfault/v1/model.pb.h"

namespace firstfault {

// When the latest of this work was read as it was written, or else the infinite past.
absl::Time LastWorkRead(const v1::Work& work);

// Whose part it is, without what it shows.
v1::Observation HeadOf(const v1::Observation& part);

// Learns how long one job pauses between its steps, and tells when it is silent for far longer.
class Rhythm {
 public:
  Rhythm() = default;
  // `saved` is from Save.
  explicit Rhythm(const v1::Observation& saved);

  void Hear(const v1::Observation& observation);
  // `output` is whether there has been any since the last tick. Only work ends a stall.
  StallClock::Turn Tick(absl::Time now, bool output);
  // Starts the count again, for a job that cannot work just now.
  void Excuse();

  bool has_work() const { return work_.has_work(); }
  bool stalled() const { return stalled_; }
  // It has failed or was stopped, and has done no work since.
  bool ended() const { return ended_at_ >= last_work_; }
  absl::Duration longest_pause() const { return longest_pause_; }
  // Says that the job has stalled, or that it no longer has.
  std::string Line() const;
  // The head of the part with the latest work, and what Rhythm must remember of that.
  v1::Observation Save() const;

 private:
  // How long a silence is a stall.
  absl::Duration Limit() const;

  v1::Observation work_;
  absl::Time last_work_ = absl::InfinitePast();
  absl::Time ended_at_ = absl::InfinitePast();
  absl::Duration longest_pause_;
  StallClock clock_{absl::InfiniteDuration()};
  bool worked_ = false;
  bool stalled_ = false;
};

}  // namespace firstfault
