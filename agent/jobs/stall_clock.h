#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace firstfault {

// How long a job's processes have to print their stacks, once asked.
inline constexpr absl::Duration kStacksTake = absl::Seconds(3);
// How long a job that was told to stop may print about that.
inline constexpr absl::Duration kStoppingTakes = absl::Minutes(1);

absl::Status CheckStallAfter(absl::Duration stall_after);

// Tells when a job's output stops, and when it resumes. It counts only the time in which it is
// ticking, so neither a suspended process nor a step of the clock makes a stall.
class StallClock {
 public:
  enum class Turn : std::uint8_t { kNone, kStalled, kResumed };

  explicit StallClock(absl::Duration stall_after, bool stalled = false)
      : stall_after_(stall_after),
        quiet_(stalled ? stall_after : absl::ZeroDuration()),
        stalled_(stalled) {}

  // `output` is whether there has been any since the last tick.
  Turn Tick(absl::Time now, bool output);
  // How soon to tick again.
  absl::Duration interval() const;
  // For this long, output does not end a stall.
  void Disregard(absl::Duration span);
  bool stalled() const { return stalled_; }
  absl::Duration quiet() const { return quiet_; }

 private:
  absl::Duration stall_after_;
  std::optional<absl::Time> last_tick_;
  absl::Duration quiet_;
  absl::Duration disregard_;
  bool stalled_;
};

}  // namespace firstfault
