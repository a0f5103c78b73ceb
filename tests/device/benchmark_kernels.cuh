// Four kernels that check every index, in each style of checking. The register test reads what
// ptxas makes of them, and the benchmark times them.

#ifndef FIRSTFAULT_TESTS_DEVICE_BENCHMARK_KERNELS_CUH_
#define FIRSTFAULT_TESTS_DEVICE_BENCHMARK_KERNELS_CUH_

#undef NDEBUG
#include <cassert>
#include <cstdint>
#include <cstdio>

#include "firstfault/assert.cuh"

struct NoCheck {
  __device__ static void Check(int64_t /*row*/, int64_t /*rows*/) {}
};

struct PlainAssert {
  __device__ static void Check(int64_t row, int64_t rows) { assert(row >= 0 && row < rows); }
};

// What PyTorch's CUDA_KERNEL_ASSERT_PRINTF does: print in line, then assert.
struct PrintfStyle {
  __device__ static void Check(int64_t row, int64_t rows) {
    if (__builtin_expect(!(row >= 0 && row < rows), 0)) {
      printf("%s: block: [%d,%d,%d], thread: [%d,%d,%d]: row %ld is outside %ld\n", __func__,
             blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z, row, rows);
      assert(false);
    }
  }
};

struct Firstfault {
  __device__ static void Check(int64_t row, int64_t rows) {
    FIRSTFAULT_ASSERT(row >= 0 && row < rows, "row {} is outside {}", row, rows);
  }
};

struct FirstfaultCheck {
  __device__ static void Check(int64_t& row, int64_t rows) {
    if (!FIRSTFAULT_CHECK(row >= 0 && row < rows, "row {} is outside {}", row, rows)) row = 0;
  }
};

inline constexpr int kRowFloats = 128;
inline constexpr int kBagRows = 32;
inline constexpr int kUnroll = 8;
inline constexpr int kAccumulators = 48;

// One index and one output for each thread.
template <class Style>
__global__ void Gather(const float* table, int64_t rows, const int64_t* indices, float* out) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  int64_t row = indices[i];
  Style::Check(row, rows);
  out[i] = table[row];
}

// kUnroll indices and outputs for each thread.
template <class Style>
__global__ void UnrolledGather(const float* table, int64_t rows, const int64_t* indices,
                               float* out) {
  const int64_t first = blockIdx.x * int64_t{blockDim.x} * kUnroll + threadIdx.x;
  float values[kUnroll];
#pragma unroll
  for (int k = 0; k < kUnroll; ++k) {
    int64_t row = indices[first + k * blockDim.x];
    Style::Check(row, rows);
    values[k] = table[row];
  }
#pragma unroll
  for (int k = 0; k < kUnroll; ++k) out[first + k * blockDim.x] = values[k];
}

// Each warp sums kBagRows rows of kRowFloats.
template <class Style>
__global__ void EmbeddingBag(const float* table, int64_t rows, const int64_t* indices, float* out) {
  const int64_t bag = (blockIdx.x * int64_t{blockDim.x} + threadIdx.x) / 32;
  const int lane = threadIdx.x % 32;
  float4 sum = {};
  for (int k = 0; k < kBagRows; ++k) {
    int64_t row = indices[bag * kBagRows + k];
    Style::Check(row, rows);
    const float4 part = reinterpret_cast<const float4*>(table + row * kRowFloats)[lane];
    sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
  }
  reinterpret_cast<float4*>(out + bag * kRowFloats)[lane] = sum;
}

// Keeps kAccumulators values live across each check. Each warp has kBagRows indices.
template <class Style>
__global__ void RegisterHeavy(const float* table, int64_t rows, const int64_t* indices,
                              float* out) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  float sums[kAccumulators] = {};
#pragma unroll 1
  for (int k = 0; k < kBagRows; ++k) {
    int64_t row = indices[i / 32 * kBagRows + k];
    Style::Check(row, rows);
    const float x = table[row * kRowFloats + threadIdx.x % 32];
#pragma unroll
    for (int a = 0; a < kAccumulators; ++a) sums[a] = sums[a] * x + static_cast<float>(a);
  }
  float total = 0;
#pragma unroll
  for (int a = 0; a < kAccumulators; ++a) total += sums[a];
  out[i] = total;
}

using Kernel = void (*)(const float*, int64_t, const int64_t*, float*);

template <class Style>
inline const Kernel kKernels[] = {Gather<Style>, UnrolledGather<Style>, EmbeddingBag<Style>,
                                  RegisterHeavy<Style>};

#endif  // FIRSTFAULT_TESTS_DEVICE_BENCHMARK_KERNELS_CUH_
