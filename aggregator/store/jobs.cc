#include "aggregator/store/jobs.h"

#include <algorithm>
#include <limits>
#include <map>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "aggregator/store/bounds.h"
#include "aggregator/store/encoding.h"
#include "base/process.h"
#include "model/values.h"
#include "report/progress/running.h"
#include "report/words/titles.h"

namespace firstfault {
namespace {

// Parsing is a third of a large job's report, so the cores share it.
constexpr std::size_t kRowsPerCore = 2000;

// The greater value wins, as in the report, so that order makes no difference.
void AddLabels(const Labels& labels, v1::JobSummary& job) {
  for (const auto& [name, value] : labels) {
    std::string& kept = (*job.mutable_labels())[name];
    if (value > kept) kept = value;
  }
}

void AddEarlierState(const v1::JobSummary& stored, v1::JobSummary& job) {
  AddLabels(stored.labels(), job);
  *job.mutable_first_seen() = stored.first_seen();
  job.set_alerts(std::min<std::uint64_t>(std::uint64_t{stored.alerts()} + job.alerts(),
                                         std::numeric_limits<std::uint32_t>::max()));
}

using CoverageByJob = std::map<std::string, std::vector<v1::AgentCoverage>>;

CoverageByJob ReadCoverage(Sql& sql, const SqlValues& job_ids) {
  CoverageByJob agents;
  // For an outer join with the view `agent_contacts`, SQLite would read every agent.
  sql.SelectIn(
      "SELECT c.agent_id, a.host, "
      "CASE WHEN g.heard_since > a.last_heard THEN g.heard_since ELSE a.last_heard END, "
      "a.closed, c.data, c.job_id FROM coverage c LEFT JOIN agents a ON a.id = c.agent_id "
      "LEFT JOIN aggregators g ON g.id = a.aggregator_id WHERE c.job_id",
      job_ids, [&](const SqlRow& row) {
        v1::AgentCoverage agent;
        agent.set_agent_id(row.Text(0));
        agent.set_host(row.Text(1));
        *agent.mutable_last_heard() = ToTimestamp(row.Time(2));
        agent.set_closed(row.Int(3) != 0);
        if (Decode(row.Bytes(4), *agent.mutable_job()))
          agents[row.Text(5)].push_back(std::move(agent));
      });
  return agents;
}

}  // namespace

void JobNews::Add(const v1::Observation& observation, bool routine) {
  AddLabels(observation.labels(), jobs_[observation.stream().job_id()]);
  if (!routine) pressing_.insert(observation.stream().job_id());
}

void JobNews::Add(const v1::JobCoverage& coverage) {
  AddLabels(coverage.labels(), jobs_[coverage.job_id()]);
  pressing_.insert(coverage.job_id());
}

void JobNews::Add(const v1::Alert& alert) {
  v1::JobSummary& job = jobs_[alert.job_id()];
  job.set_alerts(job.alerts() + 1);
  pressing_.insert(alert.job_id());
}

void JobNews::Store(Sql& sql, absl::Time now) {
  SqlValues ids;
  for (auto& [id, job] : jobs_) {
    ids.emplace_back(id);
    job.set_job_id(id);
    *job.mutable_first_seen() = *job.mutable_updated_at() = ToTimestamp(now);
  }
  sql.SelectIn("SELECT id, data FROM jobs WHERE id", ids, [&](const SqlRow& row) {
    v1::JobSummary stored;
    if (Decode(row.Bytes(1), stored)) AddEarlierState(stored, jobs_.at(row.Text(0)));
  });

  std::vector<SqlValues> rows;
  for (auto& [id, job] : jobs_) {
    FitLabels(*job.mutable_labels());
    const auto alias = job.labels().find("slurm_job_id");
    rows.push_back({id, alias == job.labels().end() ? id : alias->second, SearchText(job),
                    SqlTime(now), Encode(job), OwnerOf(job.labels()), LabelKeys(job.labels()), 1,
                    pressing_.contains(id) ? 1 : 0});
  }
  sql.InsertRows(
      "INSERT INTO jobs (id, alias, search, updated_at, data, owner, labels, revision, "
      "pressing_revision)",
      std::move(rows), R"(ON CONFLICT (id) DO UPDATE SET alias = excluded.alias,
    search = excluded.search, updated_at = excluded.updated_at, data = excluded.data,
    owner = excluded.owner, labels = excluded.labels, revision = jobs.revision + 1,
    pressing_revision = CASE WHEN excluded.pressing_revision > 0
      THEN jobs.revision + 1 ELSE jobs.pressing_revision END,
    due_at = CASE WHEN excluded.pressing_revision > 0 THEN 0 ELSE jobs.due_at END)");
}

std::optional<std::string> FindJob(Sql& sql, const std::string& name) {
  const std::string id = FitName(name, kMaxJobIdBytes);
  std::optional<std::string> found;
  sql.Select(
      "SELECT id FROM jobs WHERE id = ? OR alias = ? ORDER BY id = ? DESC, updated_at DESC LIMIT 1",
      {id, id, id}, [&](const SqlRow& row) { found = row.Text(0); });
  return found;
}

std::vector<v1::JobSummary> ListJobs(Sql& sql, const JobFilter& filter, std::int64_t limit) {
  SqlValues values = filter.values;
  values.emplace_back(limit);
  std::vector<v1::JobSummary> jobs;
  SqlValues running;
  sql.Select(
      "SELECT j.data, j.owner, j.outcome, j.failed_at, a.data, j.verdict "
      "FROM (SELECT * FROM jobs j WHERE " +
          filter.condition +
          " ORDER BY updated_at DESC, id LIMIT ?) j LEFT JOIN failed_attempts a "
          "ON a.job_id = j.id AND a.attempt = j.attempt ORDER BY j.updated_at DESC, j.id",
      values, [&](const SqlRow& row) {
        v1::JobSummary job;
        if (!Decode(row.Bytes(0), job)) return;
        if (v1::JobSummary judged; Decode(row.Bytes(5), judged)) job.MergeFrom(judged);
        if (!row.Bytes(1).empty()) job.set_owner(row.Text(1));
        job.set_outcome(static_cast<v1::Outcome>(row.Int(2)));
        if (!row.Bytes(4).empty() && Decode(row.Bytes(4), *job.mutable_cause())) {
          *job.mutable_failed_at() = ToTimestamp(row.Time(3));
          job.set_reason_title(ReasonTitle(job.cause().reason()));
        }
        if (job.running()) running.emplace_back(job.job_id());
        jobs.push_back(std::move(job));
      });
  // An agent that stops or falls silent brings no new verdict.
  CoverageByJob agents = ReadCoverage(sql, running);
  for (v1::JobSummary& job : jobs) {
    if (job.running() && !IsKnownToRun(agents[job.job_id()], absl::Now())) job.clear_running();
  }
  return jobs;
}

std::int64_t CountJobs(Sql& sql, const JobFilter& filter) {
  return sql.SelectInt("SELECT count(*) FROM jobs j WHERE " + filter.condition, filter.values);
}

std::vector<v1::Reason> ListReasons(Sql& sql) {
  std::vector<v1::Reason> reasons;
  sql.Select("SELECT DISTINCT reason FROM failed_attempts WHERE latest = 1 AND reason <> '' AND " +
                 IsRealJob("job_id"),
             {}, [&](const SqlRow& row) {
               v1::Reason& reason = reasons.emplace_back();
               reason.set_name(row.Text(0));
               reason.set_title(ReasonTitle(reason.name()));
             });
  std::ranges::sort(reasons, {}, [](auto& it) { return absl::AsciiStrToLower(it.title()); });
  return reasons;
}

std::string SearchText(const v1::JobSummary& job) {
  std::string text = job.job_id();
  for (const auto& [name, value] : job.labels()) absl::StrAppend(&text, "\n", name, "=", value);
  return absl::AsciiStrToLower(text);
}

std::int64_t ReadObservations(
    Sql& sql, const std::string& job_id, std::int64_t after_commit,
    const std::function<void(std::string_view id, v1::Observation&)>& visit) {
  std::int64_t latest = after_commit;
  v1::Observation observation;
  sql.Select(
      "SELECT id, commit_number, data FROM observations WHERE job_id = ? AND commit_number > ?",
      {job_id, after_commit}, [&](const SqlRow& row) {
        latest = std::max(latest, row.Int(1));
        if (Decode(row.Bytes(2), observation)) visit(row.Bytes(0), observation);
      });
  return latest;
}

std::int64_t ReadAllObservations(Sql& sql, const std::string& job_id,
                                 std::vector<v1::Observation>& observations) {
  std::int64_t latest = 0;
  std::vector<std::string> rows;
  sql.Select("SELECT commit_number, data FROM observations WHERE job_id = ?", {job_id},
             [&](const SqlRow& row) {
               latest = std::max(latest, row.Int(0));
               rows.push_back(row.Text(1));
             });
  observations.resize(rows.size());
  ForEachOnCores(rows.size(), kRowsPerCore, [&](std::size_t i) {
    if (!Decode(std::exchange(rows[i], {}), observations[i])) observations[i].Clear();
  });
  std::erase_if(observations, [](const v1::Observation& it) { return !it.has_stream(); });
  return latest;
}

v1::JobReport ReportOn(Sql& sql, const std::string& job_id,
                       std::span<const v1::Observation> observations,
                       const ReportOptions& options) {
  return BuildReport(job_id, observations, ReadCoverage(sql, {job_id})[job_id], options);
}

v1::JobReport ReadReport(Sql& sql, const std::string& job_id, const ReportOptions& options) {
  std::vector<v1::Observation> observations;
  ReadAllObservations(sql, job_id, observations);
  v1::JobReport report = ReportOn(sql, job_id, observations, options);
  // Freeing them need not delay the answer.
  if (observations.size() > kRowsPerCore)
    std::thread([freed = std::move(observations)] {}).detach();
  return report;
}

}  // namespace firstfault
