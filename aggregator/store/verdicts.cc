#include "aggregator/store/verdicts.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "aggregator/store/bounds.h"
#include "aggregator/store/clearing.h"
#include "aggregator/store/counts.h"
#include "aggregator/store/dating.h"
#include "aggregator/store/encoding.h"
#include "aggregator/store/hosts.h"
#include "aggregator/store/job_filter.h"
#include "aggregator/store/recurrence.h"
#include "base/text.h"
#include "model/host_job.h"
#include "report/compose/coverage.h"
#include "report/words/order.h"

namespace firstfault {
namespace {

constexpr std::size_t kMaxCauseBytes = 64 << 10;
constexpr std::int64_t kUnknownAmount = -1;

struct StoredAttempt {
  absl::Time failed_at;
  // Tells whether the attempt's rows need to be written again.
  std::string digest;
};

std::map<std::uint32_t, StoredAttempt> ReadAttempts(Sql& sql, const std::string& job_id) {
  std::map<std::uint32_t, StoredAttempt> attempts;
  sql.Select("SELECT attempt, failed_at, digest FROM failed_attempts WHERE job_id = ?", {job_id},
             [&](const SqlRow& row) {
               attempts[row.Int(0)] = {row.Time(1), row.Text(2)};
             });
  return attempts;
}

void DeleteAttempt(Sql& sql, const std::string& job_id, std::uint32_t attempt) {
  UncountAttempts(sql, job_id, attempt);
  for (const std::string table : {"failed_attempts", "cause_hosts"}) {
    sql.Execute("DELETE FROM " + table + " WHERE job_id = ? AND attempt = ?", {job_id, attempt});
  }
}

// What the ranks spent between the cause and the attempt's last evidence.
std::int64_t RankSeconds(const v1::JobReport& report, const v1::Attempt& attempt) {
  const v1::Sighting& from = attempt.cause().seen();
  const v1::Sighting& to = attempt.last_seen();
  const Clock clock = ClockOf(std::array{&from, &to});
  if (!report.has_world_size() || (clock != Clock::kShared && clock != Clock::kLocal)) {
    return kUnknownAmount;
  }
  const absl::Duration spent = TimeOn(clock, to) - TimeOn(clock, from);
  if (spent < absl::ZeroDuration()) return kUnknownAmount;
  return absl::ToInt64Seconds(spent * report.world_size());
}

// The column `last_fault_at`, by host. Only a host's own job has it: see FaultsSinceRepair.
std::map<std::string, std::int64_t> LastFaultsOf(const Verdict& verdict, const v1::Cause& cause) {
  std::map<std::string, std::int64_t> times;
  if (!IsBrokenHardware(cause) || !IsHostJob(verdict.report.job_id())) return times;
  for (const std::string& host : HostsOf(verdict.report.job_id(), cause)) {
    times[host] =
        absl::ToUnixMicros(LastHardwareFault(verdict.observations, host, verdict.updated_at));
  }
  return times;
}

// Returns the column `counted_action`. What a migration finds is no new failure.
std::int64_t CountIfNew(Sql& sql, const Verdict& verdict, const v1::Cause& cause) {
  if (verdict.revision == 0 || IsHostJob(verdict.report.job_id())) return 0;
  CountAttempt(sql, {cause.kind(), cause.action()});
  return cause.action();
}

// The steps and the seconds of work since the attempt's last checkpoint.
std::pair<std::int64_t, std::int64_t> WorkLost(const v1::Progress& progress) {
  // A log may claim any pace.
  constexpr double kMostSeconds = 1e9;
  const bool timed = progress.has_seconds_lost() && progress.seconds_lost() <= kMostSeconds;
  return {progress.has_steps_lost() ? progress.steps_lost() : kUnknownAmount,
          timed ? static_cast<std::int64_t>(progress.seconds_lost()) : kUnknownAmount};
}

// Whether there is nothing more to watch for.
bool IsOver(const Verdict& verdict) {
  const v1::JobReport& report = verdict.report;
  const bool finished =
      !report.attempts().empty() && report.attempts().rbegin()->progress().finished();
  return finished || HasEnded(verdict.observations, report.outcome());
}

// Returns when the job's cause happened.
absl::Time StoreAttempts(Sql& sql, Verdict& verdict) {
  const v1::JobReport& report = verdict.report;
  const std::string& job_id = report.job_id();
  std::map<std::uint32_t, StoredAttempt> outdated = ReadAttempts(sql, job_id);
  // The attempts repeat the job's labels, so that the review reads one index and joins nothing.
  Labels fitted = report.labels();
  FitLabels(fitted);
  const std::string labels = LabelKeys(fitted);
  const std::map<std::uint32_t, Blame> blame_by_attempt = BlameByAttempt(report);
  std::optional<HostsOfJob> ran_on;
  std::vector<SqlValues> attempts;
  std::vector<SqlValues> hosts;
  absl::Time job_failed_at = absl::UnixEpoch();
  for (const v1::Attempt& attempt : report.attempts()) {
    if (!attempt.has_cause()) continue;
    const std::uint32_t number = attempt.attempt();
    const auto stored = outdated.find(number);
    const bool known = stored != outdated.end();
    const absl::Time failed_at =
        WhenItHappened(attempt.cause().seen(), verdict.updated_at)
            .value_or(known ? stored->second.failed_at : verdict.updated_at);
    if (number == report.attempt()) job_failed_at = failed_at;

    const Blame blame = blame_by_attempt.at(number);
    if (blame != Blame::kNone && !ran_on) ran_on.emplace(verdict.observations);
    std::map<std::string, std::int64_t> blames;
    for (const std::string& host : HostsOf(job_id, attempt.cause()))
      blames[host] =
          static_cast<std::int64_t>(ran_on && ran_on->Contains(host) ? blame : Blame::kNone);
    std::map<std::string, std::int64_t> last_faults = LastFaultsOf(verdict, attempt.cause());
    const std::int64_t rank_seconds = RankSeconds(report, attempt);
    const auto [steps_lost, seconds_lost] = WorkLost(attempt.progress());
    const std::int64_t latest = number == report.attempt() ? 1 : 0;
    const std::string digest =
        Digest(absl::StrCat(Encode(attempt.cause()).bytes, labels, latest,
                            absl::StrJoin(blames, ",", absl::PairFormatter("=")), rank_seconds,
                            absl::StrJoin(last_faults, ",", absl::PairFormatter("@")), "@",
                            absl::ToUnixMicros(failed_at), "-", steps_lost, "-", seconds_lost));
    if (known && stored->second.digest == digest) {
      outdated.erase(stored);
      continue;
    }
    v1::Cause cause = attempt.cause();
    for (const auto& [host, its_blame] : blames) {
      hosts.push_back({job_id, number, host, its_blame, SqlTime(failed_at), last_faults[host]});
    }
    FitMessage(cause, kMaxCauseBytes);
    attempts.push_back({job_id, number, SqlTime(failed_at), latest,
                        static_cast<std::int64_t>(cause.kind()),
                        FitName(cause.signature(), kMaxNameBytes), rank_seconds, OwnerOf(fitted),
                        labels, digest, CountIfNew(sql, verdict, cause), Encode(cause),
                        FitName(cause.reason(), kMaxNameBytes), steps_lost, seconds_lost});
  }
  verdict.changed |= !outdated.empty() || !attempts.empty();
  for (const auto& [number, stored] : outdated) DeleteAttempt(sql, job_id, number);
  sql.InsertRows(
      "INSERT INTO failed_attempts (job_id, attempt, failed_at, latest, kind, signature, "
      "rank_seconds, owner, labels, digest, counted_action, data, reason, steps_lost, "
      "seconds_lost)",
      std::move(attempts));
  sql.InsertRows("INSERT INTO cause_hosts (job_id, attempt, host, blame, failed_at, last_fault_at)",
                 std::move(hosts));
  return job_failed_at;
}

// What the list of jobs takes from a verdict, beside the outcome and the cause.
v1::JobSummary ForTheList(const Verdict& verdict) {
  v1::JobSummary job;
  if (const std::optional<std::string> failure = FirstGpuFailure(verdict.observations)) {
    job.set_failed(true);
    job.set_failure(*failure);
  }
  if (verdict.report.running()) job.set_running(true);
  if (verdict.report.attempts().empty()) return job;
  const v1::Attempt& latest = *verdict.report.attempts().rbegin();
  *job.mutable_concerns() = latest.concerns();
  if (latest.has_progress()) {
    *job.mutable_progress() = latest.progress();
    job.mutable_progress()->clear_series();
    job.mutable_progress()->clear_checkpoints();
    job.mutable_progress()->clear_last_step_age();
  }
  FitMessage(job, kMaxCauseBytes);
  return job;
}

}  // namespace

std::vector<Verdict> ListUnjudged(Sql& sql, absl::Time now, std::int64_t limit) {
  // A rest that ends much later was set by a wrong clock.
  const SqlValue from = SqlTime(now);
  const SqlValue to = SqlTime(now + absl::Minutes(1));
  std::vector<Verdict> due;
  for (const std::string which : {"revision > 0", "revision = 0"}) {
    sql.Select("SELECT id, revision, updated_at FROM jobs WHERE judged < revision AND " + which +
                   " AND due_at NOT BETWEEN ? AND ? AND rest_until NOT BETWEEN ? AND ? "
                   "ORDER BY due_at, updated_at, id LIMIT ?",
               {from, to, from, to, limit - std::ssize(due)}, [&](const SqlRow& row) {
                 due.push_back({.revision = row.Int(1), .updated_at = row.Time(2)});
                 due.back().report.set_job_id(row.Text(0));
               });
  }
  return due;
}

std::optional<v1::Cause> FreshHardwareCause(Sql& sql, const std::string& job_id, absl::Time now) {
  std::optional<v1::Cause> broken;
  sql.Select("SELECT data FROM failed_attempts WHERE job_id = ? AND latest = 1 AND failed_at > ?",
             {job_id, SqlTime(now - absl::Minutes(1))}, [&](const SqlRow& row) {
               v1::Cause cause;
               if (Decode(row.Bytes(0), cause) && IsBrokenHardware(cause)) broken = cause;
             });
  return broken;
}

bool StoreVerdict(Sql& sql, Verdict& verdict, Rest rest) {
  v1::JobReport& report = verdict.report;
  const v1::JobSummary listed = ForTheList(verdict);
  const std::string concerns = ConcernKeys(listed);
  bool due = false;
  sql.Select("SELECT outcome, concerns FROM jobs WHERE id = ? AND judged < ?",
             {report.job_id(), verdict.revision}, [&](const SqlRow& row) {
               due = true;
               verdict.changed = row.Int(0) != report.outcome() || row.Bytes(1) != concerns;
             });
  if (!due) return false;
  if (verdict.revision == 0) DateSites(sql, verdict.observations, verdict.updated_at);
  ApplyHostHistory(sql, verdict.updated_at, report);
  const absl::Time failed_at = StoreAttempts(sql, verdict);
  sql.Execute(
      "UPDATE jobs SET judged = ?, rest_until = ?, "
      "due_at = CASE WHEN pressing_revision > ? THEN 0 ELSE ? END, "
      "outcome = ?, attempt = ?, failed_at = ?, concerns = ?, verdict = ?, ended = ? WHERE id = ?",
      {verdict.revision, SqlTime(rest.until), verdict.revision, SqlTime(rest.despite_work_until),
       static_cast<std::int64_t>(report.outcome()), report.attempt(), SqlTime(failed_at), concerns,
       Encode(listed), IsOver(verdict) ? 1 : 0, report.job_id()});
  return true;
}

}  // namespace firstfault
