// Decides which failing threads report, and what the others do meanwhile.

#ifndef FIRSTFAULT_INTERNAL_DEVICE_FAILURE_CUH_
#define FIRSTFAULT_INTERNAL_DEVICE_FAILURE_CUH_

#include <cstdint>

#include "firstfault/internal/warning_budget.h"

#ifdef FIRSTFAULT_MAILBOX
#include "firstfault/internal/mailbox_transport.cuh"
#else
#include "firstfault/internal/printf_transport.cuh"
#endif

namespace firstfault::internal {
namespace {

const Registration registration(UploadThisUnit);

struct SiteState {
  unsigned long long warning_budget;
  unsigned int has_reporter;
};

// Keyed by token, so that the instantiations of a template share one state.
template <uint32_t kToken>
__device__ __forceinline__ SiteState* StateOf() {
  static SiteState state;
  return &state;
}

__device__ int reports_under_way;

// Ending a kernel ends all of them, and takes any half-sent report with it. The first few naps are
// for reporters in other translation units, which are not in the count.
inline __device__ __noinline__ void EndAfterOtherReports(PendingRef pending) {
  constexpr int kGraceNaps = kNapsPerSecond / 500;
  atomicSub(&reports_under_way, 1);
#pragma unroll 1
  for (int naps = 0; naps < kNapsPerSecond; ++naps) {
    if (naps >= kGraceNaps && ReadAfresh(reports_under_way) == 0) break;
    Nap();
  }
  EndKernel(pending);
  MarkUnreachable();
}

// A thread that exited would release its block's barriers, and the block would run on with bad
// data. One that trapped would cut the report short. This trap only guards against a hang.
__device__ __forceinline__ void WaitForTheEnd() {
#pragma unroll 1
  for (int naps = 0; naps < 10 * kNapsPerSecond; ++naps) Nap();
  Trap();
  MarkUnreachable();
}

template <class Captured>
__device__ __noinline__ void Die(const Site* site, SiteState* state, const LaunchLine* launch,
                                 Captured values) {
  if (atomicExch(&state->has_reporter, 1) != 0) WaitForTheEnd();
  atomicAdd(&reports_under_way, 1);
  Pending pending;
  pending.site = site;
  pending.launch = launch;
  Send(pending, /*fatal=*/true, /*with_site=*/true, values);
  EndAfterOtherReports(PendingRef(pending));
  MarkUnreachable();
}

// Out of line, or its address would be held in registers across the report.
inline __device__ __noinline__ void FinishReport() { atomicSub(&reports_under_way, 1); }

template <class Captured>
__device__ __noinline__ void FailCheck(const Site* site, SiteState* state, const LaunchLine* launch,
                                       Captured values) {
  const Mode mode = device_settings.checks.Of(site->group_hash);
  if (mode == Mode::kSilent) return;
  if (mode == Mode::kFatal) {
    Die(site, state, launch, values);
    MarkUnreachable();
    return;
  }
  const uint64_t budget = ReadAfresh(state->warning_budget);
  const uint64_t now_ns = GpuTimeNs();
  if (MayWarn(budget, now_ns) &&
      atomicCAS(&state->warning_budget, budget, BudgetAfterWarning(budget, now_ns)) == budget) {
    atomicAdd(&reports_under_way, 1);
    Pending pending;
    pending.site = site;
    pending.launch = launch;
    Send(pending, /*fatal=*/false, /*with_site=*/budget == 0, values);
    FinishReport();
  }
}

}  // namespace
}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_DEVICE_FAILURE_CUH_
