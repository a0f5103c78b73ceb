// What both transports share on the device. Each translation unit has its own copy.

#ifndef FIRSTFAULT_INTERNAL_DEVICE_STATE_CUH_
#define FIRSTFAULT_INTERNAL_DEVICE_STATE_CUH_

#include <cstdint>

#include "firstfault/internal/cuda_calls.cuh"
#include "firstfault/internal/registry.h"

namespace firstfault::internal {
namespace {

__device__ Settings device_settings;

inline cudaError_t UploadSettings(Settings settings) {
  int device = 0;
  if (const cudaError_t error = cudaGetDevice(&device)) return error;
  settings.device_plus_one = static_cast<uint16_t>(device + 1);
  return CopyToSymbol(&device_settings, &settings, sizeof(settings));
}

// The result of an upload as the registry wants it.
inline const char* UploadError(cudaError_t error) {
  if (error == cudaSuccess) return nullptr;
  cudaGetLastError();  // Or the program would blame its next launch.
  // A unit built only for other GPUs has no kernel to configure here.
  return error == cudaErrorNoKernelImageForDevice ? nullptr : cudaGetErrorString(error);
}

template <class T>
__device__ __forceinline__ T ReadAfresh(const T& shared) {
  return *const_cast<const volatile T*>(&shared);
}

__device__ __forceinline__ uint64_t GpuTimeNs() {
  uint64_t time_ns = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time_ns));
  return time_ns;
}

// Not __trap(), from which the optimiser would learn that its callers never return.
__device__ __forceinline__ void Trap() { asm volatile("trap;"); }

// Waits are counted in naps rather than read off the clock, which runs on while another process
// has the GPU.
inline constexpr int kNapsPerSecond = 4000;

__device__ __forceinline__ void Nap() {
  constexpr uint32_t kNapNs = 1'000'000'000 / kNapsPerSecond;
#if __CUDA_ARCH__ >= 700
  __nanosleep(kNapNs);
#else
  const uint64_t end = GpuTimeNs() + kNapNs;
  while (GpuTimeNs() < end) continue;
#endif
}

// Everything but the checksum and the launch token.
template <class Captured>
__device__ __forceinline__ void Fill(wire::Record& record, bool fatal, const Captured& values) {
#pragma unroll
  for (int i = 0; i < Captured::kCount; ++i) record.values[i] = values.bits[i];
  record.types = Captured::Types();
  record.time_ns = GpuTimeNs();
  record.block_x = blockIdx.x;
  record.block_y = static_cast<uint16_t>(blockIdx.y);
  record.block_z = static_cast<uint16_t>(blockIdx.z);
  record.thread_x = static_cast<uint16_t>(threadIdx.x);
  record.thread_y = static_cast<uint16_t>(threadIdx.y);
  record.thread_z = static_cast<uint8_t>(threadIdx.z);
  record.flags = fatal ? wire::kFatalFlag : 0;
  record.device_plus_one = device_settings.device_plus_one;
  record.rank_plus_one = device_settings.rank_plus_one;
}

}  // namespace
}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_DEVICE_STATE_CUH_
