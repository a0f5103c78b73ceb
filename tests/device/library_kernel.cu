// A kernel in a shared library that never calls firstfault::Init() itself.

#include "firstfault/assert.cuh"
#include "scenarios.cuh"

static __global__ void Elsewhere(int64_t first, int64_t rows, int* arrivals) {
  Meet(arrivals);
  const int64_t row = RowOfThisThread(first);
  FIRSTFAULT_ASSERT_LT(row, rows);
}

void LaunchInLibrary(int blocks, int64_t first, int* arrivals, cudaStream_t stream) {
  Elsewhere<<<blocks, kThreads, 0, stream>>>(first, kRows, arrivals);
}
