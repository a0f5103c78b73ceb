#include "report/cause/outcome.h"

#include <fmt/core.h>

#include <algorithm>
#include "report/thresholds.h"

namespace firstfault {
namespace {

using v1::Cause;

bool RepeatsAtOneStep(const AttemptVerdict& earlier, const AttemptVerdict& now) {
  return now.step && earlier.step == now.step &&
         earlier.cause->signature() == now.cause->signature() &&
         now.cause->kind() != Cause::SCHEDULER;
}

// A program's own fault stays with its step, and also with its rank's host if that never changes.
bool FollowsOneHost(const AttemptVerdict& earlier, const AttemptVerdict& now) {
  const Cause& cause = *now.cause;
  const bool may_be_host = cause.kind() == Cause::GPU_FAULT || cause.kind() == Cause::HANG ||
                           (cause.kind() == Cause::SIGNAL && cause.action() == Cause::RETRY);
  return may_be_host && now.several_hosts && cause.hosts_size() == 1 &&
         std::ranges::equal(earlier.cause->hosts(), cause.hosts()) &&
         earlier.cause->kind() == cause.kind() && now.step && earlier.step &&
         earlier.step != now.step;
}

}  // namespace

void LearnFromHistory(Verdicts& verdicts) {
  const AttemptVerdict* earlier = nullptr;
  int times_on_host = 1;
  for (auto& [number, verdict] : verdicts) {
    if (!verdict.cause) continue;
    times_on_host = earlier != nullptr && FollowsOneHost(*earlier, verdict) ? times_on_host + 1 : 1;
    if (times_on_host >= kTimesOnOneHost) {
      const std::string because =
          fmt::format("{} attempts in a row failed on {}, each at another step", times_on_host,
                      verdict.cause->hosts(0));
      verdict.Overrule(Cause::RETRY_ELSEWHERE, because, because);
    } else if (earlier != nullptr && RepeatsAtOneStep(*earlier, verdict)) {
      const std::string because = fmt::format("attempt {} failed in the same way at the same point",
                                              earlier->cause->attempt());
      if (verdict.cause->action() == Cause::RETRY) verdict.Overrule(Cause::FIX, because, because);
      verdict.will_recur = true;
    }
    earlier = &verdict;
  }
}

std::optional<std::uint32_t> LatestFailed(const Verdicts& verdicts) {
  std::optional<std::uint32_t> latest;
  bool worked_since = false;
  for (const auto& [number, verdict] : verdicts) {
    worked_since |= verdict.working;
    if (!verdict.cause) continue;
    // Aftermath and caught exceptions hide no real cause, unless the job had got going again.
    const bool weak = verdict.thin || (verdict.cause->has_doubt() && !verdict.cause->confirmed());
    if (latest && weak && !worked_since) continue;
    latest = number;
    worked_since = false;
  }
  return latest;
}

v1::Outcome OutcomeOf(const Verdicts& verdicts) {
  const std::optional<std::uint32_t> failed = LatestFailed(verdicts);
  if (!failed) {
    const bool exited_well = !verdicts.empty() && verdicts.rbegin()->second.exited_well;
    return exited_well ? v1::SUCCEEDED : v1::NO_FAILURE_SEEN;
  }
  const auto& [last, verdict] = *verdicts.rbegin();
  const bool goes_on =
      last != *failed && !verdict.cause && (verdict.working || verdict.exited_well);
  return goes_on || verdict.recovered ? v1::RECOVERED : v1::FAILED;
}

}  // namespace firstfault
