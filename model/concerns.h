#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"

namespace firstfault {

// The training loss or the gradient norm is not finite, and stays so.
inline constexpr char kNanConcern[] = "NAN";
// CUDA failed to start, and the job went on with the CPU.
inline constexpr char kNoGpuConcern[] = "NO_GPU";
// Steps have taken much longer than before, for a while.
inline constexpr char kSlowedConcern[] = "SLOWED";
// A job that is known to run has been silent for far longer than ever before.
inline constexpr char kStalledConcern[] = "STALLED";
// One rank takes longer over its own share of a step than its peers do.
inline constexpr char kSlowRankConcern[] = "SLOW_RANK";

// The gravest first.
inline constexpr auto kConcernKinds = std::to_array<std::string_view>(
    {kNanConcern, kStalledConcern, kNoGpuConcern, kSlowRankConcern, kSlowedConcern});

inline bool IsConcernKind(std::string_view name) {
  return std::ranges::find(kConcernKinds, name) != kConcernKinds.end();
}

// Takes "NO_GPU" or "no-gpu".
inline std::optional<std::string> ParseConcernKind(std::string name) {
  absl::AsciiStrToUpper(&name);
  std::ranges::replace(name, '-', '_');
  return IsConcernKind(name) ? std::optional(name) : std::nullopt;
}

}  // namespace firstfault
