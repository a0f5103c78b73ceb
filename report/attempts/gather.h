#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "report/attempts/process.h"
#include "report/attempts/survival.h"

namespace firstfault {

struct GatheredAttempt {
  std::vector<Process> processes;
  // The parts that hold its work, by log and section.
  std::vector<const v1::Observation*> works;
  // The processes point into this too.
  Survival survival;
};
using GatheredAttempts = std::map<std::uint32_t, GatheredAttempt>;

// Regroups observations by attempt and process, and marks what was survived. The order of the
// input does not matter, and the result points into it.
GatheredAttempts GatherAttempts(std::span<const v1::Observation> observations);

}  // namespace firstfault
