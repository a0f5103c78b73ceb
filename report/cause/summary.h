#pragma once

#include <optional>
#include <string>

#include "report/cause/culprits.h"

namespace firstfault {

// "rank 2 on node02 raised KeyError: 'weight' (train.py:64)".
std::string Summary(const Choice& choice, const Culprits& culprits, const Clues& clues,
                    std::optional<std::uint32_t> world_size);

// Adds what spares a reader the log: the exception's message and frames, or else the last lines,
// and the rule's link.
void ShowFailure(const Choice& choice, const Culprits& culprits, v1::Cause& cause);

}  // namespace firstfault
