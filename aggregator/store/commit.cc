#include "aggregator/store/commit.h"

#include <algorithm>
#include <future>

#include "absl/container/flat_hash_map.h"
#include "aggregator/store/alerting/alerts.h"
#include "aggregator/store/alerting/reasons.h"
#include "aggregator/store/alerting/unsettled.h"
#include "aggregator/store/bounds.h"
#include "aggregator/store/encoding.h"
#include "aggregator/store/forgetting/tombstones.h"
#include "aggregator/store/jobs.h"
#include "aggregator/store/owners.h"
#include "aggregator/store/recurrence.h"
#include "aggregator/store/schema.h"
#include "aggregator/store/verdicts.h"
#include "base/text.h"
#include "model/merge.h"
#include "model/values.h"
#include "report/alerts.h"

namespace firstfault {
namespace {

constexpr std::size_t kWorthAThread = 500;

template <class List>
void KeepFirst(List& list, int count) {
  if (list.size() > count) list.erase(list.begin() + count, list.end());
}

void Join(const v1::Observation& from, v1::Observation& into) {
  Merge(from, into);
  KeepFirst(*into.mutable_readers(), kMaxReaders);
}

void Join(const v1::JobCoverage& from, v1::JobCoverage& into) {
  Merge(from, into);
  FitLabels(*into.mutable_labels());
  KeepFirst(*into.mutable_logs(), kMaxLogsPerAgentAndJob);
  KeepFirst(*into.mutable_gaps(), kMaxGapsPerAgentAndJob);
}

// Joins messages with each other and with their rows in a table, and copies one only to change it.
template <class Message>
class Changes {
 public:
  struct Entry {
    std::string id;
    const Upload* upload;
    const Message* message;
    std::unique_ptr<Message> joined;
    Blob data;
    bool has_row = false;
  };

  void Add(std::string id, const Upload* upload, const Message& message) {
    const auto [known, added] = index_.try_emplace(id, entries_.size());
    if (added) {
      entries_.push_back({std::move(id), upload, &message});
    } else {
      JoinInto(entries_[known->second], message);
    }
  }

  // Returns the entries that are news to the table, in the order in which they came.
  std::vector<Entry> Against(Sql& sql, const std::string& table) && {
    SqlValues ids;
    for (Entry& entry : entries_) {
      ids.emplace_back(entry.id);
      entry.data = Encode(*entry.message);
    }
    sql.SelectIn("SELECT id, data FROM " + table + " WHERE id", ids, [&](const SqlRow& row) {
      Entry& entry = entries_[index_.at(row.Text(0))];
      entry.has_row = true;
      auto stored = std::make_unique<Message>();
      if (entry.data.bytes != row.Bytes(1) && Decode(row.Bytes(1), *stored)) {
        Join(*entry.message, *stored);
        entry.joined = std::move(stored);
        entry.message = entry.joined.get();
        entry.data = Encode(*entry.message);
      }
      if (entry.data.bytes == row.Bytes(1)) entry.message = nullptr;
    });
    std::erase_if(entries_, [](const Entry& entry) { return entry.message == nullptr; });
    return std::move(entries_);
  }

 private:
  static void JoinInto(Entry& entry, const Message& other) {
    if (entry.joined == nullptr) entry.joined = std::make_unique<Message>(*entry.message);
    entry.message = entry.joined.get();
    Join(other, *entry.joined);
  }

  absl::flat_hash_map<std::string, std::size_t> index_;
  std::vector<Entry> entries_;
};

using ChangedObservations = std::vector<Changes<v1::Observation>::Entry>;

ChangedObservations FindChanges(Sql& sql, std::span<const Upload* const> uploads) {
  Changes<v1::Observation> changes;
  for (const Upload* upload : uploads) {
    for (const v1::Observation& observation : upload->observations) {
      changes.Add(ObservationId(observation), upload, observation);
    }
  }
  return std::move(changes).Against(sql, "observations");
}

// Healthy jobs send their steps every few seconds, and those seldom change a verdict.
bool IsRoutine(const Changes<v1::Observation>::Entry& entry) {
  const auto not_finite = [](const v1::Stretch& it) { return it.has_not_finite() && !it.closed(); };
  return entry.has_row && entry.message->has_work() &&
         std::ranges::none_of(entry.message->work().stretches(), not_finite);
}

// Takes each entry's data, and leaves its message.
void StoreObservations(Sql& sql, ChangedObservations& changed, std::int64_t commit_number,
                       JobNews& news) {
  // Most rows are new, and need no check for a conflict.
  std::vector<SqlValues> new_rows;
  std::vector<SqlValues> replacements;
  for (auto& entry : changed) {
    news.Add(*entry.message, IsRoutine(entry));
    std::vector<SqlValues>& rows = entry.has_row ? replacements : new_rows;
    rows.push_back({entry.id, entry.message->stream().job_id(), commit_number});
    rows.back().emplace_back(std::move(entry.data));
  }
  constexpr char kInsert[] = "INSERT INTO observations (id, job_id, commit_number, data)";
  sql.InsertRows(kInsert, std::move(new_rows));
  sql.InsertRows(kInsert, std::move(replacements),
                 "ON CONFLICT (id) DO UPDATE SET commit_number = excluded.commit_number, "
                 "data = excluded.data");
}

void StoreCoverage(Sql& sql, std::span<const Upload* const> uploads, JobNews& news) {
  Changes<v1::JobCoverage> changes;
  for (const Upload* upload : uploads) {
    for (const v1::JobCoverage& coverage : upload->coverage) {
      changes.Add(Digest(upload->agent_id + '\0' + coverage.job_id()), upload, coverage);
    }
  }
  std::vector<SqlValues> rows;
  for (auto& entry : std::move(changes).Against(sql, "coverage")) {
    news.Add(*entry.message);
    const bool stopped = entry.message->has_stopped_running_at() && !SaysRunning(*entry.message);
    rows.push_back({entry.id, entry.message->job_id(), entry.upload->agent_id, stopped ? 1 : 0});
    rows.back().emplace_back(std::move(entry.data));
  }
  sql.InsertRows(
      "INSERT INTO coverage (id, job_id, agent_id, job_stopped, data)", std::move(rows),
      "ON CONFLICT (id) DO UPDATE SET job_stopped = excluded.job_stopped, data = excluded.data");
}

// One for each id. An assert says more than the error that follows it.
std::vector<StoredAlert> AlertsFor(const ChangedObservations& changed,
                                   const CommitOptions& options) {
  std::vector<StoredAlert> alerts;
  absl::flat_hash_map<std::string, std::size_t> index;
  const auto add = [&](const Changes<v1::Observation>::Entry& entry,
                       std::optional<v1::Alert> alert) {
    if (!alert) return;
    *alert->mutable_created_at() = ToTimestamp(options.now);
    if (!options.alert_on.follow_verdicts()) {
      alert->clear_kind();
      alert->clear_action();
    }
    FitMessage(*alert, kMaxAlertBytes);
    const auto [known, added] = index.try_emplace(alert->id(), alerts.size());
    if (added) alerts.emplace_back();
    StoredAlert& kept = alerts[known->second];
    if (added || (alert->has_finding() && !kept.alert.has_finding())) {
      kept = {.observation_id = entry.id, .alert = *std::move(alert)};
      AddReason(*entry.message, kept);
    }
  };
  for (const auto& entry : changed) {
    add(entry, FailureAlert(*entry.message));
    if (options.alert_on.warnings) add(entry, WarningAlert(*entry.message));
  }
  return alerts;
}

// A process sees a broken GPU as a fault of its own. Labels never change, so if the Xid is known
// already, the alert must go to the cluster's team at once.
void BlameKnownHardware(Sql& sql, std::vector<StoredAlert>& alerts, absl::Time now) {
  absl::flat_hash_map<std::string, std::optional<v1::Cause>> broken;
  for (StoredAlert& stored : alerts) {
    v1::Alert& alert = stored.alert;
    if (alert.kind() != v1::Cause::GPU_FAULT) continue;
    const auto [job, added] = broken.try_emplace(alert.job_id());
    if (added) job->second = FreshHardwareCause(sql, alert.job_id(), now);
    if (!job->second) continue;
    stored.reason = job->second->reason();
    stored.signature = job->second->signature();
    alert.set_kind(v1::Cause::GPU_HARDWARE);
    alert.set_action(v1::Cause::RETRY_ELSEWHERE);
  }
}

}  // namespace

std::size_t StoreUploads(Sql& sql, std::span<const Upload* const> sent,
                         const CommitOptions& options) {
  Counters counters = ReadCounters(sql);
  std::vector<const Upload*> uploads(sent.begin(), sent.end());
  const auto replace_with = [&](const std::vector<Upload>& copies) {
    std::ranges::transform(copies, uploads.begin(), [](const Upload& copy) { return &copy; });
  };
  std::vector<Upload> sifted;
  if (counters.jobs_forgotten > 0) sifted = WithoutForgotten(sql, uploads, options.now);
  replace_with(sifted);
  const std::vector<Upload> separated = SeparateOwners(sql, uploads);
  replace_with(separated);
  JobNews news;
  StoreCoverage(sql, uploads, news);
  ChangedObservations changed = FindChanges(sql, uploads);
  // A burst's alerts are made while the database is busy with its observations.
  auto making_alerts =
      std::async(changed.size() < kWorthAThread ? std::launch::deferred : std::launch::async,
                 [&] { return AlertsFor(changed, options); });
  StoreObservations(sql, changed, ++counters.last_commit, news);

  std::vector<const v1::Observation*> observations;
  for (const auto& entry : changed) observations.push_back(entry.message);
  RecordSitesAndHosts(sql, observations, options.now);

  if (options.alert_on.follow_verdicts()) {
    std::set<std::string> job_ids;
    for (const auto& entry : changed) {
      if (!IsRoutine(entry)) job_ids.insert(entry.message->stream().job_id());
    }
    Unsettle(sql, job_ids, counters.last_commit - 1, options.now);
  }
  std::vector<StoredAlert> alerts = making_alerts.get();
  BlameKnownHardware(sql, alerts, options.now);
  SignErrorsWithTheirAssert(sql, alerts);
  InsertNewAlerts(sql, alerts, counters.last_alert);
  for (const StoredAlert& stored : alerts) news.Add(stored.alert);

  news.Store(sql, options.now);
  if (!changed.empty()) WriteCounters(sql, counters);
  if (!alerts.empty()) sql.Notify();
  return alerts.size();
}

}  // namespace firstfault
