#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "aggregator/alerts/destination.h"
#include "aggregator/server/access.h"
#include "rpc/address.h"

namespace firstfault {

class Command;

struct AggregatorOptions {
  std::string listen = kDefaultGrpcAddress;
  std::string http = kDefaultHttpAddress;
  std::string db = "firstfault.db";
  absl::Duration retention = absl::Hours(24 * 90);
  AccessOptions access;

  std::vector<std::string> webhooks;
  std::vector<std::string> alertmanagers;
  AlertmanagerTiming alertmanager_timing;
  std::vector<std::string> slacks;
  absl::Duration slack_digest_after = absl::Seconds(30);
  std::string public_url;
  bool redact_alerts = false;
  bool alert_on_warnings = false;
  bool test_alert = false;
};

void AddAggregatorFlags(Command& command, AggregatorOptions* options);

// The log comes first.
absl::StatusOr<std::vector<NamedDestination>> MakeDestinations(const AggregatorOptions& options);

absl::StatusOr<AlertStyle> MakeAlertStyle(const AggregatorOptions& options);

}  // namespace firstfault
