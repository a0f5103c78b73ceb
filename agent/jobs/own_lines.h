#pragma once

#include <fmt/core.h>

#include <string>

#include "absl/time/time.h"
#include "decoder/formats/grammar.h"

// What firstfault itself knows about a job, as lines that the decoder reads like any others.
namespace firstfault {

// `code` is negative for a signal.
inline std::string ExitLine(int code) {
  return code < 0 ? fmt::format("{}the job was ended by signal {}\n", kOwnLinePrefix, -code)
                  : fmt::format("{}the job exited with status {}\n", kOwnLinePrefix, code);
}

inline std::string StallLine(absl::Duration quiet) {
  return fmt::format("{}no output for {} s\n", kOwnLinePrefix,
                     absl::ToInt64Seconds(absl::Ceil(quiet, absl::Seconds(1))));
}

inline std::string EndingLine() {
  return fmt::format("{}ending the job, as --kill-after asks\n", kOwnLinePrefix);
}

inline std::string ResumedLine() { return fmt::format("{}output resumed\n", kOwnLinePrefix); }

inline std::string SilenceLine(absl::Duration quiet, absl::Duration longest_pause) {
  return fmt::format("{}stalled: silent for {} s, and its longest pause had been {} s\n",
                     kOwnLinePrefix, absl::ToInt64Seconds(quiet),
                     absl::ToInt64Seconds(absl::Ceil(longest_pause, absl::Seconds(1))));
}

inline std::string SilenceOverLine() {
  return fmt::format("{}no longer stalled\n", kOwnLinePrefix);
}

inline std::string LogClosedLine() {
  return fmt::format("{}no process has the log open any more\n", kOwnLinePrefix);
}

inline std::string LogSilentLine(absl::Duration quiet) {
  return fmt::format("{}the log has been silent for {} min since the exception\n", kOwnLinePrefix,
                     absl::ToInt64Minutes(quiet));
}

}  // namespace firstfault
