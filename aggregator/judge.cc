#include "aggregator/judge.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include "absl/time/clock.h"
#include "aggregator/alerts/by_cause.h"
#include "aggregator/store/alerting/unsettled.h"
#include "aggregator/store/clearing.h"
#include "aggregator/store/jobs.h"
#include "aggregator/store/schema.h"
#include "base/clock.h"
#include "base/printable.h"

namespace firstfault {
namespace {

constexpr std::int64_t kJobsPerTurn = 50;
constexpr absl::Duration kLongestTurn = absl::Milliseconds(200);
// Gives ingest its turn to write.
constexpr absl::Duration kBetweenTurns = absl::Milliseconds(10);
// For jobs that rest, and for those that another aggregator left behind.
constexpr absl::Duration kLookEvery = absl::Milliseconds(250);
constexpr int kStalledAfterTurns = 10;

// With the agents' five seconds, this bounds how late steps can be seen to have slowed.
constexpr absl::Duration kJudgeRoutineWorkEvery = absl::Seconds(15);

Rest RestAfter(const v1::JobReport& report, absl::Duration took) {
  const absl::Time now = absl::Now();
  // A large job that keeps changing takes a fifth of this thread's time at most.
  const absl::Time until = now + std::clamp(4 * took, absl::Milliseconds(200), absl::Seconds(5));
  // Any step may be the one that shows a recovery.
  const bool in_trouble =
      report.outcome() == v1::FAILED ||
      (!report.attempts().empty() && !report.attempts().rbegin()->concerns().empty());
  if (in_trouble) return {until, until};
  // On a whole second, so that many jobs are stored in one transaction.
  return {until, absl::FromUnixSeconds(absl::ToUnixSeconds(now + kJudgeRoutineWorkEvery))};
}

// Returns false for a job that is damaged, which must not hold up the others.
bool BuildVerdict(Sql& sql, Verdict& verdict) {
  const std::string job_id = verdict.report.job_id();
  try {
    verdict.last_commit = ReadAllObservations(sql, job_id, verdict.observations);
    verdict.report =
        ReportOn(sql, job_id, verdict.observations, {.summary_only = true, .now = absl::Now()});
    return true;
  } catch (const DamagedData& error) {
    spdlog::error("job {} is damaged in the database, so it gets no verdict: {}", Printable(job_id),
                  error.what());
    sql.Write([&] {
      sql.Execute("UPDATE jobs SET judged = revision WHERE id = ?", {job_id});
      sql.Execute("DELETE FROM unsettled_jobs WHERE id = ?", {job_id});
    });
    return false;
  }
}

}  // namespace

Judge::Judge(const Database& database, Bell& news, Bell& new_alerts, AlertRules alert_on,
             Metrics& metrics)
    : session_(database),
      news_(news),
      new_alerts_(new_alerts),
      alert_on_(std::move(alert_on)),
      alerts_(metrics.Counter("alerts_total", "Alerts that this aggregator recorded.")),
      thread_([this](const std::stop_token& stop) { Loop(stop); }) {}

bool Judge::stalled() const { return failures_ >= kStalledAfterTurns; }

void Judge::Loop(const std::stop_token& stop) {
  while (Pause(kBetweenTurns, stop)) {
    const std::uint64_t rings = news_.rings();
    bool busy = false;
    const absl::Status status = session_.Run([&](Sql& sql) { busy = JudgeSome(sql); });
    failures_ = status.ok() ? 0 : std::min(failures_ + 1, kStalledAfterTurns);
    if (failures_ == 1) {
      spdlog::warn("verdicts are put off: {}", std::string(status.message()));
    }
    if (!busy) news_.Wait(rings, kLookEvery, stop);
  }
}

bool Judge::JudgeSome(Sql& sql) {
  if (alert_on_.follow_verdicts()) ReopenUnsettled(sql, absl::Now());
  const std::int64_t jobs_forgotten = ReadCounters(sql).jobs_forgotten;
  const absl::Time start = SteadyNow();
  std::vector<std::pair<Verdict, Rest>> judged;
  for (Verdict& verdict : ListUnjudged(sql, absl::Now(), kJobsPerTurn)) {
    const absl::Time before = SteadyNow();
    if (!judged.empty() && before - start > kLongestTurn) break;
    if (!BuildVerdict(sql, verdict)) continue;
    const Rest rest = RestAfter(verdict.report, SteadyNow() - before);
    judged.emplace_back(std::move(verdict), rest);
  }
  if (judged.empty()) return false;

  std::vector<const Verdict*> stored;
  sql.Write([&] {
    // A verdict on a forgotten job must not pass for that of a later one with its id.
    if (ReadCounters(sql).jobs_forgotten != jobs_forgotten) return;
    for (auto& [verdict, rest] : judged) {
      if (!StoreVerdict(sql, verdict, rest)) continue;
      if (const Upload faults = FaultsSinceRepair(sql, verdict); !faults.observations.empty())
        StoreUploads(sql, std::array{&faults}, {absl::Now(), alert_on_});
      if (alert_on_.follow_verdicts() && MayCallForAlerts(sql, verdict, absl::Now()))
        stored.push_back(&verdict);
    }
  });
  for (const Verdict* verdict : stored) {
    const std::vector<StoredAlert> recorded = AlertOnVerdict(sql, *verdict, alert_on_, absl::Now());
    if (!recorded.empty()) new_alerts_.Ring();
    alerts_.Increment(
        static_cast<double>(std::ranges::count(recorded, Notice::kNone, &StoredAlert::notice)));
  }
  return true;
}

}  // namespace firstfault
