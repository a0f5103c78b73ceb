#include "cli/run/signal_router.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/clock.h"

namespace firstfault {
namespace {

// A sender that goes through the processes one by one reaches them all within this time.
constexpr absl::Duration kSweepTakes = absl::Milliseconds(200);
// `timeout` signals its child and then its group. A job that has yet to run gets the two as one.
constexpr absl::Duration kSameMoment = absl::Milliseconds(20);

int NumberOf(const signalfd_siginfo& info) { return static_cast<int>(info.ssi_signo); }

// It is about the wrapper's own children, writes or CPU time, or the job sent it to its parent.
bool IsForWrapper(const signalfd_siginfo& info, pid_t job) {
  const auto sender = static_cast<pid_t>(info.ssi_pid);
  const bool from_kernel = info.ssi_code > 0;
  return sender == getpid() || sender == job ||
         (from_kernel && (NumberOf(info) == SIGCHLD || NumberOf(info) == SIGXCPU));
}

}  // namespace

SignalRouter::SignalRouter(const sigset_t& handled, std::span<const std::string> command)
    : signals_(signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC)),
      in_group_(Witness::Place::kInOurGroup, command),
      alone_(Witness::Place::kAlone, command) {}

SignalRouter::~SignalRouter() { close(signals_); }

signalfd_siginfo SignalRouter::Next(pid_t job) {
  while (true) {
    if (signalfd_siginfo info{}; read(signals_, &info, sizeof info) > 0) {
      Hold(info, job);
      return info;
    }
    int wait_ms = -1;
    if (!held_.empty()) {
      const absl::Duration left = held_.front().at + kSweepTakes - SteadyNow();
      if (left <= absl::ZeroDuration()) {
        PassOn(held_.front(), job);
        held_.pop_front();
        continue;
      }
      wait_ms = static_cast<int>(absl::ToInt64Milliseconds(left)) + 1;
    }
    std::array<pollfd, 3> sources = {{{signals_, POLLIN, 0},
                                      {in_group_.descriptor(), POLLIN, 0},
                                      {alone_.descriptor(), POLLIN, 0}}};
    poll(sources.data(), sources.size(), wait_ms);
    if (sources[0].revents != 0) continue;
    if (sources[1].revents != 0) in_group_.Collect();
    if (sources[2].revents != 0) alone_.Collect();
  }
}

void SignalRouter::Hold(const signalfd_siginfo& info, pid_t job) {
  if (IsForWrapper(info, job)) return;
  const int signal = NumberOf(info);
  const absl::Time now = SteadyNow();
  // As in the kernel, SIGCONT cancels a stop that is pending, and only real-time signals queue.
  if (signal == SIGCONT)
    std::erase_if(held_, [](const Held& held) { return NumberOf(held.info) == SIGTSTP; });
  const bool merges = signal < SIGRTMIN && std::ranges::any_of(held_, [&](const Held& held) {
                        return NumberOf(held.info) == signal && now - held.at < kSameMoment;
                      });
  if (!merges) held_.push_back({info, now});
}

void SignalRouter::PassOn(const Held& held, pid_t job) {
  const int signal = NumberOf(held.info);
  const bool to_group = in_group_.Take(signal, held.at - kSweepTakes);
  const bool to_all = alone_.Take(signal, held.at - kSweepTakes);
  if (to_all) return;
  if (to_group) {
    // The job missed it if it made a group of its own. Unwrapped, that would have been this group.
    if (getpgrp() == getpid() && getpgid(job) == job) killpg(job, signal);
  } else if (held.info.ssi_code == SI_QUEUE) {
    sigqueue(job, signal, std::bit_cast<sigval>(held.info.ssi_ptr));
  } else {
    kill(job, signal);
  }
}

}  // namespace firstfault
