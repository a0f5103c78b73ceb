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

}  // namespace firstfault
