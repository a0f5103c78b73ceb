#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "firstfault/v1/model.pb.h"
#include "report/attempts/work_index.h"

namespace firstfault {

// For an observation whose whole section is blank.
inline constexpr std::uint32_t kNoAttempt = ~0U;

// Groups one job's runs into attempts, by restart counts where there are any and otherwise by
// time. Returns each observation's attempt. The order of the input does not matter.
std::vector<std::uint32_t> NumberAttempts(std::span<const v1::Observation> observations,
                                          const WorkIndex& works);
inline std::vector<std::uint32_t> NumberAttempts(std::span<const v1::Observation> observations) {
  return NumberAttempts(observations, WorkIndex(observations));
}

// Only what NumberAttempts looks at, for callers that keep many.
v1::Observation Outline(const v1::Observation& from);

}  // namespace firstfault
