#pragma once

#include <span>

#include "firstfault/v1/report.pb.h"
#include "report/attempts/process.h"

namespace firstfault {

// What tells two failures of one rule apart: their words but for the numbers, and an exception's
// place. It is empty for the kinds that do not differ so.
std::string MannerOf(const v1::Evidence& failure);

// Sets the group's ranks, hosts and `who`.
void NameMembers(std::span<const Process* const> processes, v1::Group& group);

}  // namespace firstfault
