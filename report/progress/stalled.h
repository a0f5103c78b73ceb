#pragma once

#include <optional>

#include "report/attempts/gather.h"
#include "report/progress/stretches.h"

namespace firstfault {

// From a reader's word that the job is silent, or from the probe's that a rank stands still.
std::optional<v1::Concern> FindStalled(const GatheredAttempt& attempt, const Training& training);

}  // namespace firstfault
