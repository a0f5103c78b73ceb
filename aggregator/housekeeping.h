#pragma once

#include <stop_token>

#include "aggregator/metrics.h"
#include "aggregator/sql/database.h"

namespace firstfault {

// Applies retention, and counts agents for the metrics, until stopped. Zero retention keeps all.
void KeepHouse(const Database& database, absl::Duration retention, Metrics& metrics,
               const std::stop_token& stop);

}  // namespace firstfault
