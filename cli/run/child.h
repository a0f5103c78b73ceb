#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/run/signal_router.h"

namespace firstfault {

// The wrapped job. It stays in our process group, so the terminal's keys and stdin reach it as if
// we were not there.
class Child {
 public:
  // Holds back the signals that Wait passes on. Construct it before any thread starts.
  Child();

  // NotFound if there is no such program.
  absl::Status Start(const std::vector<std::string>& command, int out, int err);

  // Returns the job's wait status. `heard` is told of each signal that this process gets.
  int Wait(const std::function<void(int)>& heard);

  // Signals every process below this one. Safe on any thread.
  static void SignalAll(int signal);
  // Has the probe print its stack in each process that it runs in. Safe on any thread.
  static void AskForStacks();

  // Ends this process the way that the job ended.
  [[noreturn]] static void ExitLike(int wait_status);

 private:
  // Returns the job's wait status if it has ended.
  std::optional<int> Reap();
  void StopWithJob() const;

  sigset_t handled_;
  sigset_t original_mask_;
  std::optional<SignalRouter> router_;
  pid_t pid_ = 0;
  bool job_stopped_ = false;
};

}  // namespace firstfault
