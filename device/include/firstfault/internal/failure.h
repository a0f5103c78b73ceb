// Where the macros go when a condition is false: checks the call at compile time, and picks the
// failure path for the target.

#ifndef FIRSTFAULT_INTERNAL_FAILURE_H_
#define FIRSTFAULT_INTERNAL_FAILURE_H_

#include "firstfault/internal/host_failure.h"
#include "firstfault/internal/site.h"
#include "firstfault/internal/values.h"
#include "firstfault/launch.cuh"

#if defined(FIRSTFAULT_DISABLE)
#elif defined(__HIPCC__)
#include "firstfault/internal/hip_failure.h"
#elif defined(__CUDACC__)
#include "firstfault/internal/device_failure.cuh"
#endif

#define FIRSTFAULT_INTERNAL_INLINE FIRSTFAULT_HOST_DEVICE inline __attribute__((always_inline))

namespace firstfault::internal {

template <class Call, class Captured>
FIRSTFAULT_HOST_DEVICE constexpr bool IsValidCall() {
  constexpr bool kHasBraces = Call::Get().style == MessageStyle::kBraces;
  constexpr int kPlaceholders = CountPlaceholders(Call::Get().message);
  constexpr int kOperands = *Call::Get().left == '\0' ? 0 : 2;
  static_assert(!kHasBraces || kPlaceholders != kMalformedFormat,
                "firstfault: a message may hold {} and {:x}; write other braces as {{ and }}");
  static_assert(!kHasBraces || kPlaceholders == kMalformedFormat ||
                    kPlaceholders + kOperands == Captured::kCount,
                "firstfault: a message needs exactly one value for each {}");
  static_assert(IsGroupName(Call::Get().group, Length(Call::Get().group)),
                "firstfault: a group's name is made of letters, digits, '_', '.' and '-'");
  return true;
}

// Static, since translation units may differ in their transport or in FIRSTFAULT_DISABLE.
#ifdef FIRSTFAULT_DISABLE

template <class Call, class Captured>
static FIRSTFAULT_INTERNAL_INLINE void OnFailedAssert(Launch /*launch*/, Captured /*values*/) {
  static_assert(IsValidCall<Call, Captured>());
}

template <class Call, class Captured>
static FIRSTFAULT_INTERNAL_INLINE void OnFailedCheck(Launch /*launch*/, Captured /*values*/) {
  static_assert(IsValidCall<Call, Captured>());
}

#else  // !FIRSTFAULT_DISABLE

template <class Call, class Captured>
static FIRSTFAULT_INTERNAL_INLINE void OnFailedAssert([[maybe_unused]] Launch launch,
                                                      [[maybe_unused]] Captured values) {
  static_assert(IsValidCall<Call, Captured>());
#if defined(__HIP_DEVICE_COMPILE__)
  __builtin_trap();
#elif defined(__CUDA_ARCH__)
  Die(SiteOf<Call>::Get(), StateOf<SiteOf<Call>::kToken>(), launch.line, values);
  MarkUnreachable();
#else
  DieOnHost(SiteOf<Call>::Get(), values);
#endif
}

template <class Call, class Captured>
static FIRSTFAULT_INTERNAL_INLINE void OnFailedCheck([[maybe_unused]] Launch launch,
                                                     [[maybe_unused]] Captured values) {
  static_assert(IsValidCall<Call, Captured>());
#if defined(__HIP_DEVICE_COMPILE__)
  constexpr uint32_t kGroupHash = GroupHash(Call::Get().group, Length(Call::Get().group));
  AbortIfFatal(kGroupHash);
#elif defined(__CUDA_ARCH__)
  FailCheck(SiteOf<Call>::Get(), StateOf<SiteOf<Call>::kToken>(), launch.line, values);
#else
  FailCheckOnHost(SiteOf<Call>::Get(), host_warning_budget<SiteOf<Call>::kToken>, values);
#endif
}

#endif  // FIRSTFAULT_DISABLE

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_FAILURE_H_
