#include "aggregator/alerts/by_cause.h"

#include <algorithm>

#include "aggregator/alerts/plan.h"
#include "aggregator/store/alerting/unsettled.h"
#include "aggregator/store/bounds.h"
#include "aggregator/store/jobs.h"
#include "aggregator/store/schema.h"
#include "model/values.h"

namespace firstfault {
namespace {

// A job may have 100,000 alerts by rank, and a plan needs little of each.
std::vector<StoredAlert> ReadOutlines(Sql& sql, AlertRange range) {
  std::vector<StoredAlert> outlines;
  while (range.after < range.last) {
    AlertPage page = ReadAlerts(sql, range);
    range.after = page.last;
    for (StoredAlert& stored : page.alerts) {
      if (stored.alert.warning() && !stored.alert.has_concern()) continue;
      stored.alert.clear_finding();
      stored.alert.clear_error();
      outlines.push_back(std::move(stored));
    }
  }
  return outlines;
}

std::vector<StoredAlert> CarryOut(Sql& sql, AlertPlan plan, absl::Time now) {
  Counters counters = ReadCounters(sql);
  std::vector<StoredAlert> added = std::move(plan.raised);
  added.insert(added.end(), plan.notices.begin(), plan.notices.end());
  for (StoredAlert& stored : added) {
    const bool ended = stored.notice == Notice::kConcernEnded;
    *(ended ? stored.alert.mutable_resolved_at() : stored.alert.mutable_created_at()) =
        ToTimestamp(now);
    FitMessage(stored.alert, kMaxAlertBytes);
  }
  InsertNewAlerts(sql, added, counters.last_alert);
  ResolveAlerts(sql, plan.resolved, now);
  for (v1::Alert& alert : plan.reworded) {
    FitMessage(alert, kMaxAlertBytes);
    RewriteAlert(sql, alert);
  }
  if (added.empty()) return added;

  JobNews news;
  for (const StoredAlert& stored : added) {
    if (stored.notice == Notice::kNone) news.Add(stored.alert);
  }
  news.Store(sql, now);
  WriteCounters(sql, counters);
  sql.Notify();
  return added;
}

}  // namespace

bool MayCallForAlerts(Sql& sql, const Verdict& verdict, absl::Time now) {
  const std::string& job_id = verdict.report.job_id();
  const std::optional<Unsettled> unsettled = FindUnsettled(sql, job_id);
  // What a migration has changed is no news.
  if (!unsettled && (!verdict.changed || verdict.revision == 0)) return false;
  const bool healthy = std::ranges::none_of(verdict.report.attempts(), [](const v1::Attempt& it) {
    return it.has_cause() || !it.concerns().empty();
  });
  if (!healthy || LastAlertOf(sql, job_id) > 0) {
    if (!unsettled) Unsettle(sql, {job_id}, verdict.last_commit, now);
    return true;
  }
  if (unsettled && unsettled->after_commit <= verdict.last_commit)
    SettleUpTo(sql, job_id, verdict.last_commit, verdict.revision);
  return false;
}

std::vector<StoredAlert> AlertOnVerdict(Sql& sql, const Verdict& verdict, const AlertRules& wanted,
                                        absl::Time now) {
  const std::string& job_id = verdict.report.job_id();
  const std::optional<Unsettled> unsettled = FindUnsettled(sql, job_id);
  if (!unsettled || unsettled->stage == Unsettled::Stage::kHeld) return {};
  if (unsettled->after_commit > verdict.last_commit) return {};

  const std::int64_t last_alert = LastAlertOf(sql, job_id);
  JudgedJob job{verdict.report, verdict.observations, now, LastMigratedAlert(sql)};
  job.alerts = ReadOutlines(sql, {.last = last_alert, .job_id = job_id});
  sql.Select("SELECT id, commit_number FROM observations WHERE job_id = ? AND commit_number > ?",
             {job_id, unsettled->after_commit}, [&](const SqlRow& row) {
               job.news.insert(row.Text(0));
               if (row.Int(1) > verdict.last_commit) job.unjudged.insert(row.Text(0));
             });
  AlertPlan plan = PlanAlerts(job, wanted);

  const bool has_death = std::ranges::any_of(
      plan.raised, [](const StoredAlert& stored) { return stored.alert.has_cause(); });

  std::vector<StoredAlert> recorded;
  sql.Write([&] {
    ReadCounters(sql);
    // Otherwise the plan is out of date, and the job is judged again.
    if (FindUnsettled(sql, job_id) != unsettled || LastAlertOf(sql, job_id) != last_alert) return;
    if (has_death && unsettled->stage == Unsettled::Stage::kNew) {
      return Hold(sql, job_id, now);
    }
    recorded = CarryOut(sql, std::move(plan), now);
    SettleUpTo(sql, job_id, verdict.last_commit, verdict.revision);
  });
  return recorded;
}

}  // namespace firstfault
