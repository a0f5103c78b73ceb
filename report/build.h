#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/time/time.h"
#include "firstfault/v1/report.pb.h"
#include "report/thresholds.h"

namespace firstfault {

struct ReportOptions {
  std::optional<std::uint32_t> attempt;
  std::optional<std::uint32_t> rank;
  // Leaves out the four lists that have an entry for each process. RenderText needs none of them.
  bool summary_only = false;
  // Judges the agents' last contact.
  absl::Time now = absl::UnixEpoch();
};

// `observations` holds each ObservationId once, in any order. Logs that were read with no agent
// come as one AgentCoverage with an empty `agent_id`.
v1::JobReport BuildReport(const std::string& job_id, std::span<const v1::Observation> observations,
                          std::span<const v1::AgentCoverage> agents, const ReportOptions& options);

}  // namespace firstfault
