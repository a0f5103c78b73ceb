#pragma once

#include <sys/signalfd.h>
#include <sys/types.h>

#include <csignal>
#include <deque>
#include <span>
#include <string>

#include "absl/time/time.h"
#include "cli/run/witness.h"

namespace firstfault {

// Gives a job the signals that it would get unwrapped: those that were sent to the wrapper alone.
// The job has its own copy of any that was sent to the process group or to every process.
class SignalRouter {
 public:
  // The caller blocks `handled` in every thread. `command` is the job's.
  SignalRouter(const sigset_t& handled, std::span<const std::string> command);
  ~SignalRouter();
  SignalRouter(const SignalRouter&) = delete;
  SignalRouter& operator=(const SignalRouter&) = delete;

  // Waits for this process's next signal. Meanwhile it passes the earlier ones on to `job`.
  signalfd_siginfo Next(pid_t job);

 private:
  struct Held {
    signalfd_siginfo info;
    absl::Time at;
  };

  void Hold(const signalfd_siginfo& info, pid_t job);
  void PassOn(const Held& held, pid_t job);

  int signals_;
  Witness in_group_;
  Witness alone_;
  // Each waits until the witnesses have had time to get it too.
  std::deque<Held> held_;
};

}  // namespace firstfault
