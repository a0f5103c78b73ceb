// What the parts of the failing_kernels program share.

#ifndef FIRSTFAULT_TESTS_DEVICE_SCENARIOS_CUH_
#define FIRSTFAULT_TESTS_DEVICE_SCENARIOS_CUH_

#include <cstdint>

#include "scenario_sizes.h"

// Differs in every thread, so that a test can tell whether a record's values are its thread's own.
__device__ inline int64_t RowOfThisThread(int64_t first) {
  return first + blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
}

// Passed as `first`.
inline constexpr int64_t kPassing = -(int64_t{1} << 40);
inline constexpr int64_t kFailing = kRows;

// Holds a kernel of one block until another has arrived, so that the two fail together.
__device__ inline void Meet(int* arrivals) {
  if (arrivals == nullptr) return;
  if (threadIdx.x == 0) atomicAdd(arrivals, 1);
  while (atomicAdd(arrivals, 0) < 2) continue;
}

// In library_kernel.cu, a shared library.
__attribute__((visibility("default"))) void LaunchInLibrary(int blocks, int64_t first,
                                                            int* arrivals, cudaStream_t stream);

// In wgmma_kernel.cu, which uses the mailbox whatever the rest of the program does.
cudaError_t LaunchWgmma();

#endif  // FIRSTFAULT_TESTS_DEVICE_SCENARIOS_CUH_
