#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stop_token>

#include "absl/time/time.h"

namespace firstfault {

// Wakes any number of threads. One that notes rings() before it looks for work misses no ring.
class Bell {
 public:
  void Ring() {
    const std::lock_guard lock(mutex_);
    ++rings_;
    rung_.notify_all();
  }

  std::uint64_t rings() const {
    const std::lock_guard lock(mutex_);
    return rings_;
  }

  // True if there have been more rings than `heard`.
  bool Wait(std::uint64_t heard, absl::Duration timeout, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    return rung_.wait_for(lock, stop, absl::ToChronoMicroseconds(timeout),
                          [&] { return rings_ != heard; });
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable_any rung_;
  std::uint64_t rings_ = 0;
};

// Sleeps, and returns false as soon as a stop is requested.
inline bool Pause(absl::Duration duration, const std::stop_token& stop) {
  Bell().Wait(0, duration, stop);
  return !stop.stop_requested();
}

}  // namespace firstfault
