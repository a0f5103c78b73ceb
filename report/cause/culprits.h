#pragma once

#include <vector>

#include "report/cause/choice.h"

namespace firstfault {

using Culprits = std::vector<const Clue*>;

// The clues of the processes that met the chosen failure themselves, earliest first: one for each.
// Empty if the failure is no process's own.
Culprits CulpritsOf(const Choice& choice, const Clues& clues);

}  // namespace firstfault
