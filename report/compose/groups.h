#pragma once

#include <span>

#include "firstfault/v1/report.pb.h"
#include "report/attempts/process.h"

namespace firstfault {

// Folds one attempt's processes into the report's groups, ranks and timeline.
void AddGroups(std::span<const Process* const> processes, v1::JobReport& report);

}  // namespace firstfault
