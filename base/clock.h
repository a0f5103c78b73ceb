#pragma once

#include <chrono>
#include <ctime>

#include "absl/time/time.h"

namespace firstfault {

// For waits and deadlines, which a step of the wall clock must not move. It is no date.
inline absl::Time SteadyNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

inline absl::Duration ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return absl::DurationFromTimespec(time);
}

}  // namespace firstfault
