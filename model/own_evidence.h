#pragma once

#include <array>
#include <string_view>

// Names for what firstfault itself observes of a job that is alive, or has only just died.
namespace firstfault {

// No process has the log open any more, or it has long been silent, after an exception.
inline constexpr char kLogEndedRow[] = "log-ended";
// The job has been silent for far longer than its rhythm allows.
inline constexpr char kSilenceRow[] = "silence";
inline constexpr char kProbeRecordRow[] = "probe-record";

// Where the probe can find a step's first NaN, in the order in which a step reaches them. The
// evidence has one as its `message`.
inline constexpr auto kNanPhases =
    std::to_array<std::string_view>({"weights", "input", "forward", "backward"});
// The `message` of a slow rank whose time may include a wait for its partners.
inline constexpr char kComputingOrWaiting[] = "computing-or-waiting";

// Begins the source of an observation that an agent adds to one of the job's own streams.
inline constexpr std::string_view kAgentsSource = "the agent's ";
// Begins the name of a log that an agent makes of its own kernel's lines. Its host follows.
inline constexpr std::string_view kAgentsKernelLog = "kernel log on ";

}  // namespace firstfault
