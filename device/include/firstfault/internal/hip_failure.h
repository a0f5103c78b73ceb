// Under HIP a printf slows a kernel even if it never runs, so a failure only aborts.

#ifndef FIRSTFAULT_INTERNAL_HIP_FAILURE_H_
#define FIRSTFAULT_INTERNAL_HIP_FAILURE_H_

#include <hip/hip_runtime.h>

#include "firstfault/internal/registry.h"

namespace firstfault::internal {

static __device__ CheckModes device_check_modes;

static inline const char* UploadThisUnit(Settings settings) {
  const hipError_t error =
      hipMemcpyToSymbol(HIP_SYMBOL(device_check_modes), &settings.checks, sizeof(CheckModes));
  return error == hipSuccess ? nullptr : hipGetErrorString(error);
}

static const Registration registration(UploadThisUnit);

static __device__ inline void AbortIfFatal(uint32_t group_hash) {
  if (device_check_modes.Of(group_hash) == Mode::kFatal) __builtin_trap();
}

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_HIP_FAILURE_H_
