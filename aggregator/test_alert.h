#pragma once

#include "absl/status/status.h"

namespace firstfault {

struct AggregatorOptions;

// Sends a made-up alert once to each destination, and prints what each said. Needs no database.
absl::Status SendTestAlerts(const AggregatorOptions& options);

}  // namespace firstfault
