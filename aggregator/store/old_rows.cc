#include "aggregator/store/old_rows.h"

#include "aggregator/store/encoding.h"
#include "aggregator/store/jobs.h"
#include "rules/mask_texts.h"
#include "upgrade/observation.h"

namespace firstfault {
namespace {

constexpr std::int64_t kOldRowsAtOnce = 500;

// Visits a table's messages a page at a time, since it may not fit in memory. A damaged row is left
// as it is.
template <class Message>
void ForEachPage(Sql& sql, const std::string& table,
                 const std::function<void(std::vector<std::pair<std::string, Message>>&)>& visit) {
  std::string last;
  for (std::int64_t rows = kOldRowsAtOnce; rows == kOldRowsAtOnce;) {
    std::vector<std::pair<std::string, Message>> page;
    rows = 0;
    sql.Select("SELECT id, data FROM " + table + " WHERE id > ? ORDER BY id LIMIT ?",
               {last, kOldRowsAtOnce}, [&](const SqlRow& row) {
                 ++rows;
                 last = row.Text(0);
                 if (Message message; Decode(row.Bytes(1), message))
                   page.emplace_back(last, std::move(message));
               });
    visit(page);
  }
}

// `change` returns whether it changed the message.
template <class Message>
void Rewrite(Sql& sql, const std::string& table, const std::function<bool(Message&)>& change) {
  ForEachPage<Message>(sql, table, [&](auto& page) {
    for (auto& [id, message] : page) {
      if (change(message))
        sql.Execute("UPDATE " + table + " SET data = ? WHERE id = ?", {Encode(message), id});
    }
  });
}

// Schema 1 had no columns for the filters, and `failed` was kept apart from the verdict.
void UpgradeJobs(Sql& sql, const Secrets& secrets) {
  ForEachPage<v1::JobSummary>(sql, "jobs", [&](auto& page) {
    std::vector<SqlValues> rows;
    for (auto& [id, job] : page) {
      MaskTexts(secrets, job);
      v1::JobSummary judged;
      judged.set_failed(job.failed());
      if (job.has_failure()) judged.set_failure(job.failure());
      job.clear_failed();
      job.clear_failure();
      rows.push_back({id, "", SearchText(job), 0, Encode(job), OwnerOf(job.labels()),
                      LabelKeys(job.labels()), Encode(judged)});
    }
    // Every row exists, so this is an update of many at once.
    sql.InsertRows("INSERT INTO jobs (id, alias, search, updated_at, data, owner, labels, verdict)",
                   std::move(rows),
                   "ON CONFLICT (id) DO UPDATE SET search = excluded.search, data = excluded.data, "
                   "owner = excluded.owner, labels = excluded.labels, verdict = excluded.verdict");
  });
}

// Each job is judged again, which makes these rows anew. One with a secret must not wait for that.
void MaskConclusions(Sql& sql, const Secrets& secrets) {
  std::vector<SqlValues> causes;
  sql.Select(
      "SELECT job_id, attempt, signature, data FROM failed_attempts", {}, [&](const SqlRow& row) {
        v1::Cause cause;
        if (!Decode(row.Bytes(3), cause) || !MaskTexts(secrets, cause)) return;
        causes.push_back({secrets.Mask(row.Bytes(2)), Encode(cause), row.Text(0), row.Int(1)});
      });
  for (const SqlValues& values : causes) {
    sql.Execute(
        "UPDATE failed_attempts SET signature = ?, data = ? WHERE job_id = ? AND attempt = ?",
        values);
  }
  SqlValues sites;
  sql.Select("SELECT id, condition FROM job_sites", {}, [&](const SqlRow& row) {
    if (secrets.Masked(row.Bytes(1))) sites.emplace_back(row.Text(0));
  });
  sql.SelectIn("DELETE FROM job_sites WHERE id", sites, [](const SqlRow&) {});
}

}  // namespace

void UpgradeOldRows(Sql& sql) {
  const absl::StatusOr<std::shared_ptr<const Grammar>> made = Grammar::Create({});
  if (!made.ok()) throw SqlError(std::string(made.status().message()));
  const Grammar& grammar = **made;
  const auto mask = [&](google::protobuf::Message& it) { return MaskTexts(grammar.secrets, it); };
  Rewrite<v1::Observation>(sql, "observations",
                           [&](v1::Observation& it) { return Upgrade(grammar, it); });
  Rewrite<v1::Alert>(sql, "alerts", mask);
  Rewrite<v1::JobCoverage>(sql, "coverage", mask);
  UpgradeJobs(sql, grammar.secrets);
  MaskConclusions(sql, grammar.secrets);
}

}  // namespace firstfault
