#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "aggregator/sql/connection.h"
#include "firstfault/v1/model.pb.h"

// Alerts are numbered in the order of their commits, so one number says how far a reader has come.
namespace firstfault {

struct StoredAlert {
  std::int64_t number = 0;
  // The observation that called for it.
  std::string observation_id;
  v1::Alert alert;
};

// Drops from `alerts` those whose id is known, and stores the rest after `last_alert`.
void InsertNewAlerts(Sql& sql, std::vector<StoredAlert>& alerts, std::int64_t& last_alert);

struct AlertRange {
  std::int64_t after = 0;
  // At most the counter's value, or a concurrent commit could be skipped.
  std::int64_t last = 0;
  // Empty means every job.
  std::string job_id;
};

struct AlertPage {
  std::vector<StoredAlert> alerts;
  // Everything up to this number has been looked at.
  std::int64_t last = 0;
};

// The start of the range: at most 500 alerts, and about 1 MiB.
AlertPage ReadAlerts(Sql& sql, const AlertRange& range);

}  // namespace firstfault
