#pragma once

#include <sys/types.h>

#include <optional>

namespace firstfault {

// The thread that prints a process's stack, if the probe runs in it.
std::optional<pid_t> ProbeThreadOf(pid_t pid);

// Signals that thread alone, so the job notices nothing. Returns whether there was one to ask.
bool AskForStack(pid_t pid);

// The same for every process of the Slurm job that this one is in, through a step that runs beside
// the job's own on each node. It does not wait: the caller reaps srun.
void AskForStacksOnSlurmNodes();

}  // namespace firstfault
