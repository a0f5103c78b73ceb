#pragma once

#include "firstfault/v1/model.pb.h"

namespace firstfault {

// Turns the errors and exits of an observation that version 0.1 made into evidence. Call it
// wherever one may come in: from an agent, a database or an agent's state.
void Upgrade(v1::Observation& observation);

}  // namespace firstfault
