#include "aggregator/store/alerting/unsettled.h"

#include "absl/strings/str_cat.h"
#include "aggregator/store/schema.h"

namespace firstfault {
namespace {

constexpr absl::Duration kHoldFor = absl::Seconds(3);
constexpr absl::Duration kReopenAfter = absl::Seconds(5);

SqlValue SqlStage(Unsettled::Stage stage) { return static_cast<std::int64_t>(stage); }

}  // namespace

std::optional<Unsettled> FindUnsettled(Sql& sql, const std::string& job_id) {
  std::optional<Unsettled> found;
  sql.Select("SELECT after_commit, stage FROM unsettled_jobs WHERE id = ?", {job_id},
             [&](const SqlRow& row) {
               found = {row.Int(0), static_cast<Unsettled::Stage>(row.Int(1))};
             });
  return found;
}

void Unsettle(Sql& sql, const std::set<std::string>& job_ids, std::int64_t after_commit,
              absl::Time now) {
  std::vector<SqlValues> rows;
  rows.reserve(job_ids.size());
  for (const std::string& id : job_ids) {
    rows.push_back(
        {id, after_commit, SqlStage(Unsettled::Stage::kNew), SqlTime(now + kReopenAfter)});
  }
  sql.InsertRows("INSERT INTO unsettled_jobs (id, after_commit, stage, due_at)", std::move(rows),
                 "ON CONFLICT (id) DO NOTHING");
}

void Hold(Sql& sql, const std::string& job_id, absl::Time now) {
  sql.Execute("UPDATE unsettled_jobs SET stage = ?, due_at = ? WHERE id = ?",
              {SqlStage(Unsettled::Stage::kHeld), SqlTime(now + kHoldFor), job_id});
}

void SettleUpTo(Sql& sql, const std::string& job_id, std::int64_t commit, std::int64_t revision) {
  sql.Execute("UPDATE unsettled_jobs SET after_commit = ?, stage = ? WHERE id = ?",
              {commit, SqlStage(Unsettled::Stage::kNew), job_id});
  sql.Execute(
      "DELETE FROM unsettled_jobs WHERE id = ? AND NOT EXISTS "
      "(SELECT 1 FROM observations o JOIN jobs j ON j.id = o.job_id WHERE o.job_id = ? "
      "AND o.commit_number > ? AND (j.pressing_revision > ? OR j.judged > ?))",
      {job_id, job_id, commit, revision, revision});
}

void ReopenUnsettled(Sql& sql, absl::Time now) {
  // A time far ahead is from before the clock was set back.
  const std::string due = absl::StrCat(" WHERE due_at NOT BETWEEN ", absl::ToUnixMicros(now),
                                       " AND ", absl::ToUnixMicros(now + 2 * kReopenAfter));
  if (sql.SelectInt("SELECT count(*) FROM unsettled_jobs" + due) == 0) return;
  sql.Write([&] {
    ReadCounters(sql);
    sql.Execute(
        absl::StrCat("UPDATE jobs SET revision = revision + 1, pressing_revision = revision + 1, "
                     "due_at = 0 WHERE id IN (SELECT id FROM unsettled_jobs",
                     due, ")"));
    sql.Execute("UPDATE unsettled_jobs SET stage = ?" + due + " AND stage = ?",
                {SqlStage(Unsettled::Stage::kReleased), SqlStage(Unsettled::Stage::kHeld)});
    sql.Execute("UPDATE unsettled_jobs SET due_at = ?" + due, {SqlTime(now + kReopenAfter)});
  });
}

}  // namespace firstfault
