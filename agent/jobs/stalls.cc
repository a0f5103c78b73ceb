#include "agent/jobs/stalls.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "agent/jobs/ask_for_stacks.h"
#include "agent/jobs/own_lines.h"
#include "base/printable.h"
#include "model/values.h"

namespace firstfault {
namespace {

constexpr char kStallSource[] = "--stall-after";

absl::Time TimeOf(const v1::Observation& stall) {
  return ToTime(stall.evidence(0).seen().read_at());
}

}  // namespace

Stalls::Stalls(absl::Duration stall_after, const Reader& reader, const std::string& saved)
    : stall_after_(stall_after), reader_(reader) {
  v1::Checkpoint state;
  if (!state.ParseFromString(saved)) return;
  for (const v1::Observation& stall : state.outbox()) {
    if (stall.evidence().empty()) continue;
    watches_.try_emplace(stall.stream().job_id(),
                         Watch{StallClock(stall_after, /*stalled=*/true), std::nullopt, stall});
  }
}

std::string Stalls::Save() const {
  v1::Checkpoint state;
  for (const auto& [id, watch] : watches_) {
    if (watch.stall) *state.add_outbox() = *watch.stall;
  }
  return state.SerializeAsString();
}

void Stalls::HeardStop(const std::string& job) {
  if (const auto watch = watches_.find(job); watch != watches_.end())
    watch->second.clock.Disregard(kStoppingTakes);
}

void Stalls::Withdraw(Watch& watch, absl::Time now, Sink& sink) const {
  v1::LogIdentity identity;
  *identity.mutable_stream() = watch.stall->stream();
  *identity.mutable_labels() = watch.stall->labels();
  const std::vector<SideLine> lines = {{StallLine(stall_after_), {.read_at = TimeOf(*watch.stall)}},
                                       {ResumedLine(), {.read_at = now}}};
  sink.Observe(DecodeSideLog(reader_, identity, kStallSource, lines, /*revision=*/1));
  watch.stall.reset();
}

bool Stalls::Step(absl::Time now, const KnownJobs& jobs, JobProcesses& host, Sink& sink) {
  bool changed = false;
  // A job that has ended, or that the scheduler has started again, ended in its stall.
  std::erase_if(watches_, [&](const auto& item) {
    const auto& [id, watch] = item;
    const auto job = jobs.find(id);
    const bool over = job == jobs.end() || job->second.ended_at ||
                      (watch.stall && watch.stall->stream().run().scheduler_restart() !=
                                          job->second.identity.stream().run().scheduler_restart());
    changed |= over && watch.stall;
    return over;
  });

  for (const auto& [id, job] : jobs) {
    if (job.ended_at || job.last_write == absl::InfinitePast()) continue;
    Watch& watch = watches_.try_emplace(id, Watch{StallClock(stall_after_)}).first->second;
    const std::optional<std::uint64_t> before = std::exchange(watch.written, job.written);
    const bool output = before ? *before != job.written
                               : watch.stall && job.last_write > TimeOf(*watch.stall) + kStacksTake;
    const StallClock::Turn turn = watch.clock.Tick(now, output);
    if (turn == StallClock::Turn::kResumed && watch.stall) {
      Withdraw(watch, now, sink);
      changed = true;
    }
    if (turn != StallClock::Turn::kStalled) continue;

    const std::vector<pid_t> processes = host.Of(job);
    if (processes.empty() && !job.scheduled) continue;
    if (host.AnyIsStopped(processes)) {
      watch.clock = StallClock(stall_after_);
      continue;
    }
    v1::LogIdentity identity = job.identity;
    identity.mutable_stream()->set_log(
        fmt::format("stall on {} at {}", reader_.host, absl::ToUnixMillis(now)));
    const SideLine line{StallLine(stall_after_), {.read_at = now}};
    std::vector<v1::Observation> found = DecodeSideLog(reader_, identity, kStallSource, {&line, 1});
    if (found.empty() || found.front().evidence().empty()) continue;
    spdlog::info("no output from job {} for {}", Printable(id), absl::FormatDuration(stall_after_));
    watch.stall = found.front();
    sink.Observe(std::move(found));
    changed = true;
    for (const pid_t pid : processes) {
      if (AskForStack(pid)) watch.clock.Disregard(kStacksTake);
    }
  }
  return changed;
}

}  // namespace firstfault
