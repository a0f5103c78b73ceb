#pragma once

#include <atomic>
#include <cstddef>
#include <stop_token>

#include "absl/time/time.h"

namespace firstfault {

// Says when people are waiting for the cores: a burst is being stored, or a report built. Their
// verdict matters more than the burst's thousandth alert, so such work gives way.
class Rush {
 public:
  // While one lasts, there is a rush.
  class Task {
   public:
    explicit Task(Rush& rush) : rush_(rush) { ++rush_.tasks_; }
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    ~Task() { --rush_.tasks_; }

   private:
    Rush& rush_;
  };

  // With enough cores for every busy thread, there is never one.
  explicit Rush(std::size_t cores) : few_cores_(cores < kEnoughCores) {}

  bool on() const { return few_cores_ && tasks_ > 0; }

  // Rests for many times the CPU time of the caller's last step, while the rush lasts and for a
  // second at most.
  void GiveWay(absl::Duration work, const std::stop_token& stop) const;

 private:
  static constexpr std::size_t kEnoughCores = 8;

  const bool few_cores_;
  std::atomic<int> tasks_ = 0;
};

}  // namespace firstfault
