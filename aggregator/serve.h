#pragma once

#include "absl/status/status.h"

namespace firstfault {

struct AggregatorOptions;

// Wires the parts together, and runs them until SIGTERM or SIGINT.
absl::Status Serve(const AggregatorOptions& options);

}  // namespace firstfault
