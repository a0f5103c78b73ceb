// A site warns at once, then stays quiet for 1 s, 2 s, 4 s and so on: at most 25 records in a year.

#ifndef FIRSTFAULT_INTERNAL_WARNING_BUDGET_H_
#define FIRSTFAULT_INTERNAL_WARNING_BUDGET_H_

#include <cstdint>

#include "firstfault/record.h"

namespace firstfault::internal {

// A site's budget is one word, so that one compare-and-swap elects the thread that prints. It is
// the time at which the quiet ends, with the number of records so far in its low bits, and starts
// at zero.
inline constexpr uint64_t kWarningCountMask = 63;

FIRSTFAULT_HOST_DEVICE constexpr bool MayWarn(uint64_t budget, uint64_t now_ns) {
  return now_ns >= budget;
}

FIRSTFAULT_HOST_DEVICE constexpr uint64_t BudgetAfterWarning(uint64_t budget, uint64_t now_ns) {
  const uint64_t count = budget & kWarningCountMask;
  const uint64_t quiet_ns = uint64_t{1'000'000'000} << count;
  return ((now_ns + quiet_ns) & ~kWarningCountMask) | (count + 1);
}

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_WARNING_BUDGET_H_
