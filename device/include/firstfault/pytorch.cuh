// Maps PyTorch's kernel asserts onto the library, for the code that follows this include. Also lets
// the library's own macros take c10::Half and c10::BFloat16.

#ifndef FIRSTFAULT_PYTORCH_CUH_
#define FIRSTFAULT_PYTORCH_CUH_

// These define the macros. Including them here keeps a later include from defining them again.
#include <c10/cuda/CUDADeviceAssertion.h>
#include <c10/macros/Macros.h>
#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include "firstfault/assert.cuh"

namespace firstfault::internal {

template <>
struct NarrowFloat<c10::Half> : NarrowFloat<__half> {};
template <>
struct NarrowFloat<c10::BFloat16> : NarrowFloat<__nv_bfloat16> {};

}  // namespace firstfault::internal

#undef CUDA_KERNEL_ASSERT
#define CUDA_KERNEL_ASSERT(condition) \
  FIRSTFAULT_INTERNAL_ASSERT(condition, #condition, kVerbatim, "")

// A site's text is fixed at compile time, so a message that is not gives way to its expression.
#undef CUDA_KERNEL_ASSERT_MSG
#define CUDA_KERNEL_ASSERT_MSG(condition, message)                                        \
  FIRSTFAULT_INTERNAL_ASSERT_WITH(condition, #condition, kVerbatim,                       \
                                  (__builtin_constant_p(message) ? (message) : #message), \
                                  ::firstfault::internal::Capture(""))

// Records hold no strings: %s gives the string's address.
#undef CUDA_KERNEL_ASSERT_PRINTF
#define CUDA_KERNEL_ASSERT_PRINTF(condition, ...) \
  FIRSTFAULT_INTERNAL_ASSERT(condition, #condition, kPrintf, __VA_ARGS__)

#undef CUDA_KERNEL_ASSERT2
#define CUDA_KERNEL_ASSERT2(condition)                               \
  do {                                                               \
    FIRSTFAULT_INTERNAL_ASSERT(condition, #condition, kVerbatim, "") \
  } while (false)

#endif  // FIRSTFAULT_PYTORCH_CUH_
