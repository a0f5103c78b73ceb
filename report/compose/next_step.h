#pragma once

#include <string>

#include "firstfault/v1/report.pb.h"
#include "report/cause/verdict.h"

namespace firstfault {

// What to check, and whether a retry can help. Requires a cause, and the report's groups.
std::string NextStep(const AttemptVerdict& verdict, const v1::JobReport& report);

}  // namespace firstfault
