#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "aggregator/sql/connection.h"
#include "firstfault/v1/model.pb.h"

// Alerts are numbered in the order of their commits, so one number says how far a reader has come.
namespace firstfault {

using CauseKinds = std::set<v1::Cause::Kind>;

// What alerts, beside each rank's first failure.
struct AlertRules {
  bool warnings = false;
  CauseKinds causes;
  std::set<std::string> concerns;

  // --alert-on was given.
  bool follow_verdicts() const { return !causes.empty() || !concerns.empty(); }
};

// What becomes of alerts is stored among them, so that it is delivered in order and at least once.
// A notice is no alert: its `replaces` names one, and its `cause` is the verdict now, if any.
enum class Notice : std::int64_t {
  kNone,
  // The verdict has changed, or knows more.
  kRevised,
  // The attempt has not failed after all.
  kWithdrawn,
  kRecovered,
  // The notice is a copy of the concern's alert, with its `resolved_at`.
  kConcernEnded,
  // It is about all of the job's earlier alerts.
  kForgotten,
};

struct StoredAlert {
  std::int64_t number = 0;
  // The observation that called for it.
  std::string observation_id;
  v1::Alert alert;
  Notice notice = Notice::kNone;
  std::optional<absl::Time> resolved_at;
  // As they were when the alert was raised, since they are among its labels. An alert of an earlier
  // release has neither.
  std::string reason;
  std::string signature;
};

// The notice of kConcernEnded for a concern's alert, without its time.
StoredAlert EndOfConcern(StoredAlert stored);

// For those who hear of alerts alone: the alert that a notice of kConcernEnded is about.
v1::Alert ResolvedAlert(v1::Alert notice);

// Drops from `alerts` those whose id is known, and stores the rest after `last_alert`. A failure
// whose id is that of a forgotten alert gets another.
void InsertNewAlerts(Sql& sql, std::vector<StoredAlert>& alerts, std::int64_t& last_alert);

void ResolveAlerts(Sql& sql, std::span<const std::string> ids, absl::Time now);
void RewriteAlert(Sql& sql, const v1::Alert& alert);

// The number of the job's latest alert or notice, or zero.
std::int64_t LastAlertOf(Sql& sql, const std::string& job_id);

bool IsForgottenAlert(Sql& sql, std::int64_t number);

// The alerts up to this number were raised by an earlier release.
std::int64_t LastMigratedAlert(Sql& sql);

struct AlertRange {
  std::int64_t after = 0;
  // At most the counter's value, or a concurrent commit could be skipped.
  std::int64_t last = 0;
  // Empty means every job.
  std::string job_id;
  bool with_notices = false;
  // They are resolved and redacted.
  bool with_forgotten = false;
};

struct AlertPage {
  std::vector<StoredAlert> alerts;
  // Everything up to this number has been looked at.
  std::int64_t last = 0;
};

// The start of the range: at most 500 alerts, and about 1 MiB.
AlertPage ReadAlerts(Sql& sql, const AlertRange& range);

}  // namespace firstfault
