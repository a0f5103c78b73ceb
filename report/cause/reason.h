#pragma once

#include "report/cause/choice.h"
#include "report/cause/verdict.h"

namespace firstfault {

// Gives the cause its `reason`, its action and its `because`, and the verdict its advice, as far as
// the chosen line shows them.
void AddReason(const Choice& choice, const Clues& clues, AttemptVerdict& verdict);

}  // namespace firstfault
