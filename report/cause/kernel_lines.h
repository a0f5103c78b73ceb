#pragma once

#include <span>

#include "report/cause/choice.h"

// A job may print any host's kernel log, of any day. These decide which such lines are about it.
namespace firstfault {

// Drops the kernel's lines that are old, and those of a host that nothing ties to the attempt.
void DropStrayKernelLines(std::span<const v1::Observation* const> works, Clues& clues);

// A kernel's line may be the only sign of trouble in the log of a job that was at work. Its host is
// then named only if the job is known to have run there.
void DoubtUnknownHost(const Choice& choice, const Clues& clues, v1::Cause& cause);

}  // namespace firstfault
