#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "report/cause/verdict.h"

// What a job's attempts show together.
namespace firstfault {

using Verdicts = std::map<std::uint32_t, AttemptVerdict>;

// Lets earlier attempts overrule the usual action of each cause.
void LearnFromHistory(Verdicts& verdicts);

// The attempt whose cause is the job's.
std::optional<std::uint32_t> LatestFailed(const Verdicts& verdicts);

v1::Outcome OutcomeOf(const Verdicts& verdicts);

}  // namespace firstfault
