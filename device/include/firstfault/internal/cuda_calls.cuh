// The CUDA calls that the library makes on the host, fit to be made at any point in a program.

#ifndef FIRSTFAULT_INTERNAL_CUDA_CALLS_CUH_
#define FIRSTFAULT_INTERNAL_CUDA_CALLS_CUH_

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>

namespace firstfault::internal {

// Lets this thread make calls that would otherwise invalidate a stream capture in progress.
class OutsideCapture {
 public:
  OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// On a stream of its own, so that it neither waits for the program's kernels nor joins a capture.
inline cudaError_t CopyToSymbol(const void* symbol, const void* bytes, size_t size) {
  const OutsideCapture outside_capture;
  cudaStream_t stream = nullptr;
  cudaError_t error = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  if (error != cudaSuccess) return error;
  error = cudaMemcpyToSymbolAsync(symbol, bytes, size, 0, cudaMemcpyHostToDevice, stream);
  if (error == cudaSuccess) error = cudaStreamSynchronize(stream);
  cudaStreamDestroy(stream);
  return error;
}

// Zeroed host memory that every device can reach at the host's own address. It is not from
// cudaHostAlloc, whose memory cudaDeviceReset() would take from under the host's readers, and it is
// never freed, since a kernel or a graph may hold its address until the process ends.
class SharedPages {
 public:
  explicit SharedPages(size_t size)
      : size_((size + kPageBytes - 1) / kPageBytes * kPageBytes),
        bytes_(std::aligned_alloc(kPageBytes, size_)) {
    if (bytes_ != nullptr) std::memset(bytes_, 0, size_);
  }

  // Call before handing bytes() to the current device. Calling again is harmless.
  cudaError_t Pin() const {
    if (bytes_ == nullptr) return cudaErrorMemoryAllocation;
    const OutsideCapture outside_capture;
    cudaPointerAttributes attributes = {};
    cudaError_t error = cudaPointerGetAttributes(&attributes, bytes_);
    if (error == cudaSuccess && attributes.type == cudaMemoryTypeUnregistered) {
      error = cudaHostRegister(bytes_, size_, cudaHostRegisterPortable | cudaHostRegisterMapped);
    }
    void* on_device = nullptr;
    if (error == cudaSuccess) error = cudaHostGetDevicePointer(&on_device, bytes_, 0);
    if (error == cudaSuccess && on_device != bytes_) return cudaErrorNotSupported;
    return error;
  }

  void* bytes() const { return bytes_; }

 private:
  static constexpr size_t kPageBytes = 64 * 1024;  // The largest that Linux uses on x86 and Arm.

  size_t size_;
  void* bytes_;
};

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_CUDA_CALLS_CUH_
