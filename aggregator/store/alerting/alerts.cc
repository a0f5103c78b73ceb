#include "aggregator/store/alerting/alerts.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "aggregator/store/bounds.h"
#include "aggregator/store/encoding.h"

namespace firstfault {
namespace {

constexpr std::int64_t kPageAlerts = 500;
constexpr std::size_t kPageBytes = 1 << 20;

// Whether each is that of a forgotten alert.
using KnownIds = absl::flat_hash_map<std::string, bool>;

KnownIds FindIds(Sql& sql, const std::vector<StoredAlert>& alerts) {
  SqlValues ids;
  for (const StoredAlert& stored : alerts) ids.emplace_back(stored.alert.id());
  KnownIds known;
  sql.SelectIn("SELECT id, forgotten_at FROM alerts WHERE id", ids,
               [&](const SqlRow& row) { known[row.Text(0)] = row.Int(1) > 0; });
  return known;
}

// Ids come from streams, so a new failure may have a forgotten one's. A concern keeps its id, since
// it is the same one going on. Returns whether any id changed.
bool StepPastForgottenIds(const KnownIds& known, std::vector<StoredAlert>& alerts) {
  bool changed = false;
  for (StoredAlert& stored : alerts) {
    v1::Alert& alert = stored.alert;
    // A notice's id begins with that of the alert that it is about.
    const bool is_notice = stored.notice != Notice::kNone;
    const auto about = known.find(is_notice ? alert.replaces() : alert.id());
    if (about == known.end() || !about->second || alert.has_concern()) continue;
    alert.mutable_id()->insert(about->first.size(), "-again");
    if (is_notice) alert.mutable_replaces()->append("-again");
    changed = true;
  }
  return changed;
}

}  // namespace

StoredAlert EndOfConcern(StoredAlert stored) {
  stored.notice = Notice::kConcernEnded;
  stored.alert.set_replaces(stored.alert.id());
  stored.alert.set_id(stored.alert.id() + "-resolved");
  return stored;
}

v1::Alert ResolvedAlert(v1::Alert notice) {
  notice.set_id(notice.replaces());
  notice.clear_replaces();
  return notice;
}

void InsertNewAlerts(Sql& sql, std::vector<StoredAlert>& alerts, std::int64_t& last_alert) {
  KnownIds known = FindIds(sql, alerts);
  // A job may have been forgotten more than once.
  while (StepPastForgottenIds(known, alerts)) known = FindIds(sql, alerts);
  std::erase_if(alerts,
                [&](const StoredAlert& stored) { return known.contains(stored.alert.id()); });

  std::vector<SqlValues> rows;
  for (StoredAlert& stored : alerts) {
    stored.number = ++last_alert;
    rows.push_back({stored.number, stored.alert.id(), stored.alert.job_id(), stored.observation_id,
                    static_cast<std::int64_t>(stored.notice),
                    SqlTime(stored.resolved_at.value_or(absl::UnixEpoch())),
                    FitName(stored.reason, kMaxLabelBytes),
                    FitName(stored.signature, kMaxLabelBytes)});
    rows.back().emplace_back(Encode(stored.alert));
  }
  sql.InsertRows(
      "INSERT INTO alerts (number, id, job_id, observation_id, notice, resolved_at, reason, "
      "signature, data)",
      std::move(rows));
}

void ResolveAlerts(Sql& sql, std::span<const std::string> ids, absl::Time now) {
  sql.SelectIn(
      absl::StrCat("UPDATE alerts SET resolved_at = ", absl::ToUnixMicros(now), " WHERE id"),
      SqlValues(ids.begin(), ids.end()), [](const SqlRow&) {});
}

void RewriteAlert(Sql& sql, const v1::Alert& alert) {
  sql.Execute("UPDATE alerts SET data = ? WHERE id = ?", {Encode(alert), alert.id()});
}

std::int64_t LastAlertOf(Sql& sql, const std::string& job_id) {
  return sql.SelectInt("SELECT max(number) FROM alerts WHERE job_id = ?", {job_id});
}

bool IsForgottenAlert(Sql& sql, std::int64_t number) {
  return sql.SelectInt("SELECT forgotten_at FROM alerts WHERE number = ?", {number}) > 0;
}

std::int64_t LastMigratedAlert(Sql& sql) {
  return sql.SelectInt("SELECT last_migrated_alert FROM firstfault");
}

AlertPage ReadAlerts(Sql& sql, const AlertRange& range) {
  AlertPage page{.last = range.last};
  if (range.after >= range.last) return page;
  std::string statement =
      "SELECT number, observation_id, data, notice, resolved_at, reason, signature, forgotten_at "
      "FROM alerts WHERE number > ? AND number <= ?";
  if (!range.with_notices) statement += " AND notice = 0";
  SqlValues values{range.after, range.last};
  if (!range.job_id.empty()) {
    statement += " AND job_id = ?";
    values.emplace_back(range.job_id);
  }
  values.emplace_back(kPageAlerts);

  std::int64_t rows = 0;
  std::size_t bytes = 0;
  bool full = false;
  sql.Select(statement + " ORDER BY number LIMIT ?", values, [&](const SqlRow& row) {
    if (full) return;
    StoredAlert stored{row.Int(0), row.Text(1), {}, static_cast<Notice>(row.Int(3))};
    if (row.Int(4) != 0) stored.resolved_at = row.Time(4);
    stored.reason = row.Text(5);
    stored.signature = row.Text(6);
    // Of a forgotten job, only the notices that tell of it are not resolved. As a condition in the
    // query, this makes PostgreSQL sort all later alerts for each page.
    const bool hidden = !range.with_forgotten && row.Int(7) != 0 && stored.resolved_at;
    if (!Decode(row.Bytes(2), stored.alert)) {
      spdlog::error("alert number {} is damaged in the database, and is left out", stored.number);
    } else if (!hidden) {
      page.alerts.push_back(std::move(stored));
    }
    bytes += row.Bytes(2).size();
    full = ++rows == kPageAlerts || bytes >= kPageBytes;
    if (full) page.last = row.Int(0);
  });
  return page;
}

}  // namespace firstfault
