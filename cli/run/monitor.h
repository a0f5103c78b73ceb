#pragma once

#include <atomic>
#include <csignal>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "agent/follow/watcher.h"
#include "agent/jobs/stall_clock.h"
#include "cli/run/concern_teller.h"
#include "cli/run/console.h"
#include "cli/run/relay.h"
#include "cli/run/run_results.h"
#include "cli/run/torchrun_logs.h"

namespace firstfault {

struct MonitorOptions {
  absl::Duration kill_after = absl::InfiniteDuration();
  absl::Duration stall_after = absl::InfiniteDuration();
};

// Decodes beside a wrapped job, says when it fails or is a concern, and ends it if it is told to.
class Monitor {
 public:
  // All must outlive it. stderr's relay is the last.
  struct Parts {
    Watcher& watcher;
    Console& console;
    RunResults& results;
    const TorchrunLogs& torchrun;
    const std::vector<std::unique_ptr<Relay>>& relays;
  };
  Monitor(MonitorOptions options, Parts parts)
      : options_(options), parts_(parts), stall_(options.stall_after) {}

  // Returns after Stop, with everything decoded.
  void Run();

  // These three are safe on any thread.
  void HeardOutput(std::size_t stream, std::string_view bytes);
  void HeardSignal(int signal);
  void Stop();

  // Writes to stderr, with firstfault's prefix on each line.
  void Say(const std::string& text) const;
  bool ended_the_job() const { return killing_; }
  // The job lost output, and there was no way to say so.
  bool loss_untold() const { return loss_untold_; }

 private:
  bool Print(const std::string& lines) const;
  void Announce();
  void TellOfLostOutput();
  std::uint64_t FilesWritten() const;
  bool TakeOutput(absl::Time now);
  void WatchRhythm(absl::Time now);
  void WatchForStall(absl::Time now);
  absl::Time WhenToKill(absl::Time now);
  void KillIfDue(absl::Time now);

  MonitorOptions options_;
  Parts parts_;
  std::atomic<bool> job_ended_ = false;
  bool announced_ = false;
  bool loss_told_ = false;
  bool loss_untold_ = false;

  ConcernTeller concerns_;
  std::atomic<std::uint64_t> console_written_ = 0;
  std::uint64_t written_at_beat_ = 0;
  absl::Time last_beat_ = absl::InfinitePast();

  StallClock stall_;
  std::atomic<bool> console_grew_ = false;
  std::atomic<bool> console_had_stack_ = false;
  std::atomic<bool> inside_stack_line_ = false;
  std::atomic<bool> told_to_stop_ = false;
  // Changes when any followed file grows.
  std::uint64_t files_written_ = 0;
  absl::Time stacks_until_ = absl::InfinitePast();
  absl::Time next_tick_ = absl::InfinitePast();
  absl::Time report_stall_at_ = absl::InfiniteFuture();
  absl::Time kill_stalled_at_ = absl::InfiniteFuture();

  // The job has recovered from the failures before this.
  absl::Time recovered_at_ = absl::InfinitePast();
  absl::Time consider_kill_at_ = absl::InfiniteFuture();
  bool killing_ = false;
};

}  // namespace firstfault
