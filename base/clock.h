#pragma once

#include <chrono>

#include "absl/time/time.h"

namespace firstfault {

// For waits and deadlines, which a step of the wall clock must not move. It is no date.
inline absl::Time SteadyNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace firstfault
