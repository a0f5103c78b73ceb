#pragma once

#include <filesystem>
#include <optional>

#include "base/command.h"

namespace firstfault {

// What makes a job say more about its own failure. docs/probe.md describes both.
struct ProbeFlags {
  bool probe = false;
  bool name_kernel = false;
};

// Lists the socket of each `run --probe` above a process, nearest first. See ProbeWatch.
inline constexpr char kProbeRunsVariable[] = "FIRSTFAULT_PROBE_RUNS";

// The folder whose sitecustomize.py turns the probe on.
std::optional<std::filesystem::path> FindProbe();

void AddProbeFlags(Command& command, ProbeFlags* flags);

// Sets the variables that the job will inherit. Call it before any thread starts.
void ExportProbeVariables(const ProbeFlags& flags, bool no_context);

}  // namespace firstfault
