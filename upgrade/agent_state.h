#pragma once

#include "decoder/formats/grammar.h"
#include "firstfault/v1/state.pb.h"

namespace firstfault {

// Turns an agent's state of format 1, which releases 0.1 and 0.2 wrote, into format 2.
void Upgrade(const Grammar& grammar, v1::Checkpoint& state);

}  // namespace firstfault
