#pragma once

#include "firstfault/v1/state.pb.h"
#include "rules/secrets.h"

namespace firstfault {

// An agent's state holds some bytes of its logs as they were read, by which it knows its files and
// finishes their lines. This takes the secrets out of them, and keeps every length.
void HideSecretsInBytes(const Secrets& secrets, v1::Checkpoint& state);

}  // namespace firstfault
