#pragma once

#include <sys/types.h>

#include <string>

namespace firstfault {

bool IsPython(pid_t pid);

// What keeps the probe's sitecustomize.py from running in a Python process, and the remedy. Empty
// if nothing is seen to.
std::string ProbeObstacleIn(pid_t pid);

}  // namespace firstfault
