#pragma once

#include <span>

#include "firstfault/v1/report.pb.h"
#include "report/attempts/process.h"

namespace firstfault {

// Sets the group's ranks, hosts and `who`.
void NameMembers(std::span<const Process* const> processes, v1::Group& group);

// Folds one attempt's processes into the report's groups, ranks and timeline.
void AddGroups(std::span<const Process* const> processes, v1::JobReport& report);

}  // namespace firstfault
