// Prints the registers and time of four kernels in each style, while every check passes. Styles
// take turns, so that a drifting clock affects them alike, and `assert` is timed twice to show the
// noise.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "benchmark_kernels.cuh"

constexpr int kThreads = 256;
constexpr int kRounds = 201;
constexpr int64_t kTableFloats = 8 << 20;
constexpr int64_t kIndices = 8 << 20;

struct Shape {
  const char* name;
  int64_t rows;
  int blocks;
};

// In the order of kKernels.
constexpr Shape kShapes[] = {{"gather", kTableFloats, kIndices / kThreads},
                             {"unrolled gather", kTableFloats, kIndices / kThreads / kUnroll},
                             {"embedding bag", kTableFloats / kRowFloats, 8192},
                             {"register-heavy", kTableFloats / kRowFloats, 8192}};

struct Style {
  const char* name;
  const Kernel* kernels;
};

const Style kStyles[] = {{"no check", kKernels<NoCheck>},
                         {"assert", kKernels<PlainAssert>},
                         {"printf style", kKernels<PrintfStyle>},
                         {"FIRSTFAULT_ASSERT", kKernels<Firstfault>},
                         {"FIRSTFAULT_CHECK", kKernels<FirstfaultCheck>},
                         {"assert again", kKernels<PlainAssert>}};

static void Require(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
  std::exit(1);
}

template <class T, class Distribution>
static T* RandomArray(int64_t size, Distribution distribution) {
  std::mt19937_64 random(1);
  std::vector<T> values(size);
  for (T& value : values) value = distribution(random);
  T* array = nullptr;
  Require(cudaMalloc(&array, size * sizeof(T)));
  Require(cudaMemcpy(array, values.data(), size * sizeof(T), cudaMemcpyDefault));
  return array;
}

int main() {
  cudaDeviceProp properties = {};
  Require(cudaGetDeviceProperties(&properties, 0));
  std::printf("%s, medians of %d\n", properties.name, kRounds);
  const float* table = RandomArray<float>(kTableFloats, std::uniform_real_distribution<float>());
  float* out = nullptr;
  Require(cudaMalloc(&out, kIndices * sizeof(float)));
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  Require(cudaEventCreate(&start));
  Require(cudaEventCreate(&stop));

  for (size_t k = 0; k < std::size(kShapes); ++k) {
    const Shape& shape = kShapes[k];
    int64_t* indices =
        RandomArray<int64_t>(kIndices, std::uniform_int_distribution<int64_t>(0, shape.rows - 1));
    std::vector<float> milliseconds[std::size(kStyles)];
    for (int round = 0; round < kRounds; ++round) {
      for (size_t s = 0; s < std::size(kStyles); ++s) {
        // The first launch keeps the GPU busy while the timed one is queued.
        kStyles[s].kernels[k]<<<shape.blocks, kThreads>>>(table, shape.rows, indices, out);
        Require(cudaEventRecord(start));
        kStyles[s].kernels[k]<<<shape.blocks, kThreads>>>(table, shape.rows, indices, out);
        Require(cudaEventRecord(stop));
        Require(cudaGetLastError());
        Require(cudaEventSynchronize(stop));
        Require(cudaEventElapsedTime(&milliseconds[s].emplace_back(), start, stop));
      }
    }
    for (size_t s = 0; s < std::size(kStyles); ++s) {
      cudaFuncAttributes attributes = {};
      Require(cudaFuncGetAttributes(&attributes, kStyles[s].kernels[k]));
      std::sort(milliseconds[s].begin(), milliseconds[s].end());
      std::printf("%-16s %-18s %3d registers %4zu B stack %8.1f us\n", shape.name, kStyles[s].name,
                  attributes.numRegs, attributes.localSizeBytes,
                  1000 * milliseconds[s][kRounds / 2]);
    }
    Require(cudaFree(indices));
  }
}
