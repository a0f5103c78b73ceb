#include "cli/run/monitor.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "agent/jobs/own_lines.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/run/child.h"
#include "report/render/text.h"

namespace firstfault {
namespace {

constexpr absl::Duration kKillAfterTerminate = absl::Seconds(5);
constexpr absl::Duration kLastDecode = absl::Seconds(10);
constexpr absl::Duration kBeatEvery = absl::Seconds(1);

}  // namespace

void Monitor::HeardOutput(std::size_t stream, std::string_view bytes) {
  ++console_written_;
  if (options_.stall_after != absl::InfiniteDuration()) {
    // A stuck rank prints its stack, so that is no sign of work.
    const bool stack = inside_stack_line_ || Contains(bytes, "FIRSTFAULT_STACK ") ||
                       Contains(bytes, "FIRSTFAULT_RECORD ");
    inside_stack_line_ = stack && !inside_stack_line_ && !bytes.ends_with('\n');
    (stack ? console_had_stack_ : console_grew_) = true;
  }
  if (parts_.console.Offer(stream, bytes)) parts_.watcher.Wake();
}

void Monitor::HeardSignal(int signal) {
  if (signal == SIGTERM || signal == SIGINT || signal == SIGQUIT) told_to_stop_ = true;
}

void Monitor::Stop() {
  job_ended_ = true;
  parts_.watcher.Wake();
}

bool Monitor::Print(const std::string& lines) const {
  return WriteAll(STDERR_FILENO, (parts_.relays.back()->TakeOpenLine() ? "\n" : "") + lines);
}

void Monitor::Say(const std::string& text) const {
  std::string lines;
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(text, "\n"), '\n')) {
    lines.append(kOwnLinePrefix).append(line.data(), line.size()).push_back('\n');
  }
  Print(lines);
}

void Monitor::Announce() {
  const std::optional<v1::Alert>& failure = parts_.results.first_failure();
  if (failure && !std::exchange(announced_, true)) Say(RenderText(*failure));
}

void Monitor::TellOfLostOutput() {
  for (const auto& relay : parts_.relays) {
    if (loss_told_ || relay->write_error() == 0) continue;
    // It is tried again, since a full disk may get room.
    loss_told_ = Print(fmt::format("{}some of the job's output could not be written: {}\n",
                                   kOwnLinePrefix, std::strerror(relay->write_error())));
    loss_untold_ = !loss_told_;
  }
}

std::uint64_t Monitor::FilesWritten() const {
  std::uint64_t written = 0;
  for (const Watcher::Watched& log : parts_.watcher.Logs())
    written += static_cast<std::uint64_t>(absl::ToUnixNanos(log.last_write));
  return written;
}

void Monitor::WatchRhythm(absl::Time now) {
  if (absl::AbsDuration(now - last_beat_) < kBeatEvery) return;
  last_beat_ = now;
  Rhythm& rhythm = parts_.results.rhythm();
  const std::uint64_t written = console_written_ + FilesWritten();
  // A job whose reader has paused, as a pager does, waits for that reader.
  const bool output = std::exchange(written_at_beat_, written) != written ||
                      std::ranges::any_of(parts_.relays, &Relay::passing_on);
  if (rhythm.Tick(now, output) == StallClock::Turn::kNone) return;
  Print(rhythm.Line());
  parts_.console.AddLine(rhythm.Line());
}

bool Monitor::TakeOutput(absl::Time now) {
  if (console_had_stack_.exchange(false)) stacks_until_ = now + kStacksTake;
  const std::uint64_t written = FilesWritten();
  const bool files_grew = std::exchange(files_written_, written) != written && now > stacks_until_;
  // A job whose reader has paused, as a pager does, waits for that reader.
  const bool held_up = !stall_.stalled() && std::ranges::any_of(parts_.relays, &Relay::passing_on);
  return console_grew_.exchange(false) || files_grew || held_up;
}

void Monitor::WatchForStall(absl::Time now) {
  if (options_.stall_after == absl::InfiniteDuration() || killing_) return;
  const bool last_chance = job_ended_ || now >= kill_stalled_at_;
  if (now < next_tick_ && next_tick_ - now <= stall_.interval() && !last_chance) return;
  next_tick_ = now + stall_.interval();
  const bool output = TakeOutput(now);
  if (told_to_stop_.exchange(false)) stall_.Disregard(kStoppingTakes);
  if (job_ended_ && !stall_.stalled()) return;
  const StallClock::Turn turn = stall_.Tick(now, output);
  if (turn != StallClock::Turn::kNone) {
    const std::string line = stall_.stalled() ? StallLine(options_.stall_after) : ResumedLine();
    Print(line);
    parts_.console.AddLine(line);
    report_stall_at_ = kill_stalled_at_ = absl::InfiniteFuture();
  }
  if (turn == StallClock::Turn::kStalled) {
    Child::AskForStacks();
    report_stall_at_ = stacks_until_ = now + kStacksTake;
    kill_stalled_at_ = now + std::max(options_.kill_after, kStacksTake);
  }
  if (now >= report_stall_at_) {
    report_stall_at_ = absl::InfiniteFuture();
    Say(RenderText(parts_.results.Report({.summary_only = true})));
  }
}

absl::Time Monitor::WhenToKill(absl::Time now) {
  const std::optional<absl::Time> failed_at =
      parts_.results.FailedAt(recovered_at_, parts_.torchrun.LatestAttempt());
  if (!failed_at) return absl::InfiniteFuture();
  // A job whose steps go on is never ended.
  const absl::Time due = std::max(*failed_at, parts_.results.last_work()) +
                         std::max(options_.kill_after, parts_.results.Patience());
  if (now < due) return due;
  const v1::Outcome outcome = parts_.results.Report({.summary_only = true}).outcome();
  if (outcome != v1::RECOVERED && outcome != v1::NO_FAILURE_SEEN) return now;
  recovered_at_ = now;
  return absl::InfiniteFuture();
}

void Monitor::KillIfDue(absl::Time now) {
  if (killing_) {
    if (now < consider_kill_at_) return;
    Child::SignalAll(SIGKILL);
  } else {
    if (parts_.results.TakeFailureNews())
      consider_kill_at_ = std::min(consider_kill_at_, now + options_.kill_after);
    if (now >= consider_kill_at_) consider_kill_at_ = WhenToKill(now);
    const bool stall_reported = report_stall_at_ == absl::InfiniteFuture();
    killing_ = now >= consider_kill_at_ || (stall_reported && now >= kill_stalled_at_);
    if (!killing_) return;
    Print(EndingLine());
    parts_.console.AddLine(EndingLine());
    Child::SignalAll(SIGTERM);
  }
  consider_kill_at_ = now + kKillAfterTerminate;
}

void Monitor::Run() {
  auto& [watcher, console, results, torchrun, relays] = parts_;
  while (!job_ended_) {
    const absl::Time now = absl::Now();
    absl::Time due = console.Decode(now);
    // A worker's file has each line before the console does, and must be heard first.
    if (console.has_news()) watcher.CatchUp(results, now + absl::Milliseconds(200));
    due = std::min(due, watcher.Step(absl::Now()));
    watcher.Deliver(results);
    due = std::min(due, console.Deliver(now, results));

    Announce();
    TellOfLostOutput();
    WatchRhythm(now);
    for (const std::string& news : concerns_.Step(now, results)) Say(news);
    WatchForStall(now);
    KillIfDue(now);
    due = std::min(due, concerns_.due());
    if (results.rhythm().has_work()) due = std::min(due, now + kBeatEvery);
    if (console.has_backlog()) due = now;
    if (options_.stall_after != absl::InfiniteDuration())
      due = std::min(due, now + stall_.interval());
    watcher.Wait(std::min(due, consider_kill_at_) - absl::Now());
  }
  // The launcher may have gone and left a hung worker.
  if (killing_) Child::SignalAll(SIGKILL);
  const absl::Time deadline = absl::Now() + kLastDecode;
  watcher.CatchUp(results, deadline);
  report_stall_at_ = absl::InfiniteFuture();
  WatchForStall(absl::Now());
  console.CatchUp(deadline, results);
  Announce();
  TellOfLostOutput();
}

}  // namespace firstfault
