#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agent/saved/flight_dump.h"
#include "firstfault/v1/report.pb.h"

namespace firstfault {

// What the job's logs say by themselves.
struct LogsBesideDumps {
  std::span<const v1::Observation> observations;
  const v1::JobReport* report;
  // When the last of them was written.
  std::optional<absl::Time> modified;
};

struct FlightEvidence {
  std::vector<v1::Observation> observations;
  // Which dumps were passed over, and why.
  std::vector<std::string> warnings;
};

// A dump's name has no job in it, and it stays until another job writes over it. So only the dumps
// of one run are taken: the one that the logs end with, or the latest if there are no logs.
FlightEvidence EvidenceFromDumps(std::vector<FlightDump> dumps,
                                 const std::optional<LogsBesideDumps>& logs);

}  // namespace firstfault
