// Uses every macro in every kind of function, for the compile tests.

#ifdef __HIPCC__
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#else
#include <cuda_fp16.h>
#endif

#include "firstfault/assert.cuh"

constexpr int kLimit = 100;

__host__ __device__ constexpr int Half(int even) {
  FIRSTFAULT_ASSERT(even % 2 == 0);
  return even / 2;
}
static_assert(Half(4) == 2);

struct Span {
  __device__ float& operator[](unsigned i) const {
    FIRSTFAULT_ASSERT_NE(data, nullptr);
    FIRSTFAULT_ASSERT_LT(i, size, "in a span at {}", data);
    return data[i];
  }

  float* data;
  unsigned size : 20;
};

__device__ int Clamp(FIRSTFAULT_LAUNCH_PARAM, int i) {
  return FIRSTFAULT_CHECK_IN("indices", i < kLimit, "{} is past {:x}", i, kLimit) ? i : 12345;
}

template <class Scale, int kStride>
__global__ void Fill(FIRSTFAULT_LAUNCH_PARAM, Span span, int i, Scale scale, Scale most) {
  const int only_in_asserts = i * kStride;
  FIRSTFAULT_ASSERT_EQ(only_in_asserts % kStride, 0);
  FIRSTFAULT_ASSERT_LE(scale, most);
  FIRSTFAULT_ASSERT_GE(span.size, 1U);
  const auto store = [&](int at) {
    FIRSTFAULT_ASSERT_GT(at, -1);
    if (FIRSTFAULT_CHECK(at != 7)) span[Half(at)] = 1;
  };
  store(Clamp(firstfault_launch, i));
}

bool Launch(Span span, __half scale) {
  const bool ready = firstfault::Init(0).ok() && firstfault::SetCheckModes("fatal").ok();
  FIRSTFAULT_LAUNCH((Fill<__half, 2>), 1, 32, 0, nullptr, span, Half(8), scale, scale);
  return ready;
}
