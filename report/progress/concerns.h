#pragma once

#include <vector>

#include "report/attempts/gather.h"
#include "report/progress/stretches.h"

namespace firstfault {

// Those that hold at the end of what has been read, the gravest first.
std::vector<v1::Concern> ConcernsOf(const GatheredAttempt& attempt, const Training& training);

}  // namespace firstfault
