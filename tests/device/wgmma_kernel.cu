// A pipelined wgmma loop that checks each tile's index, for sm_90a. The compile tests read what
// ptxas says of it. Run, it fails in one thread while a multiplication is in flight.

#include <cstdint>

#include "firstfault/assert.cuh"
#include "scenarios.cuh"

constexpr int kWarpgroupThreads = 128;
constexpr int kTiles = 8;
constexpr int kTileBytes = 2048;

__global__ void MultiplyTiles(const int* order, int steps, float* out) {
  __shared__ alignas(128) char tiles[kTiles][kTileBytes];
  float sums[4] = {};
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  for (int step = 0; step < steps; ++step) {
    const int tile = order[step * kWarpgroupThreads + threadIdx.x];
    FIRSTFAULT_ASSERT(tile < kTiles, "tile {} is past {}", tile, kTiles);
    const uint64_t descriptor = (__cvta_generic_to_shared(tiles[step]) & 0x3ffff) >> 4;
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "l"(descriptor));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    FIRSTFAULT_ASSERT_GE(tile, 0);
    FIRSTFAULT_CHECK(tile <= step, "tile {} is early", tile);
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])::"memory");
  for (int i = 0; i < 4; ++i) out[threadIdx.x * 4 + i] = sums[i];
}

cudaError_t LaunchWgmma() {
  constexpr int kSteps = 4;
  struct Buffers {
    int order[kSteps * kWarpgroupThreads];
    float out[4 * kWarpgroupThreads];
  }* buffers = nullptr;
  if (const cudaError_t error = cudaMallocHost(&buffers, sizeof(Buffers))) return error;
  *buffers = {};
  buffers->order[2 * kWarpgroupThreads + 70] = -9;
  MultiplyTiles<<<1, kWarpgroupThreads>>>(buffers->order, kSteps, buffers->out);
  return cudaGetLastError();
}
