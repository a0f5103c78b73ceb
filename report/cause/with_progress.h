#pragma once

#include "report/cause/outcome.h"

namespace firstfault {

// Gives each attempt its progress and concerns, and a failed one the checkpoint to resume from. A
// concern can overrule what the cause alone would advise.
void AddProgress(const GatheredAttempts& attempts, Verdicts& verdicts);

}  // namespace firstfault
