#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "aggregator/store/alerting/alerts.h"
#include "firstfault/v1/report.pb.h"

namespace firstfault {

struct JudgedJob {
  const v1::JobReport& report;
  // What the report was built from.
  std::span<const v1::Observation> observations;
  absl::Time now;
  // The alerts up to this number were raised by an earlier release.
  std::int64_t last_migrated_alert = 0;
  // The ids of the observations that the alerts do not answer for yet, and of those among them that
  // have changed again since the report was built.
  absl::flat_hash_set<std::string> news;
  absl::flat_hash_set<std::string> unjudged;
  // Oldest first, with no notices, and no warnings but those about concerns.
  std::vector<StoredAlert> alerts;
};

struct AlertPlan {
  std::vector<StoredAlert> raised;
  std::vector<StoredAlert> notices;
  // Ids. An alert in `raised` has its own `resolved_at` instead.
  std::vector<std::string> resolved;
  // Alerts by cause whose verdict stands, in newer words.
  std::vector<v1::Alert> reworded;
};

// What makes a job's alerts agree with its verdict. It does no I/O and reads no clock.
AlertPlan PlanAlerts(const JudgedJob& job, const AlertRules& wanted);

}  // namespace firstfault
