// usage: pytorch_macros NUMBER
//
// Fails the one of PyTorch's macros that NUMBER picks: on the GPU if nvcc built this, and on the
// host if a C++ compiler did.

#include <cinttypes>
#include <cstdlib>

#include "firstfault/pytorch.cuh"

// Included again, as PyTorch's other headers would.
#include <c10/cuda/CUDADeviceAssertion.h>

struct Message {
  char text[16];
};

FIRSTFAULT_HOST_DEVICE constexpr int Half(int even) {
  CUDA_KERNEL_ASSERT(even % 2 == 0);
  return even / 2;
}
static_assert(Half(4) == 2, "the macros stay usable in constexpr functions");

#ifdef __CUDACC__
__global__
#endif
    void
    Fail(int which, Message message, c10::Half scale, c10::BFloat16 bias) {
  CUDA_KERNEL_ASSERT(which != 1)  // PyTorch's macros need no semicolon.
  CUDA_KERNEL_ASSERT_MSG(which != 2, "100% {literal}");
  CUDA_KERNEL_ASSERT_MSG(which != 3, message.text);
  CUDA_KERNEL_ASSERT_PRINTF(which != 4, "{%5d} of %" PRId64 " is %.1f%% at %#x\n", which,
                            int64_t{-8}, 0.5, 255);
  CUDA_KERNEL_ASSERT_PRINTF(which != 5, "no values");
  CUDA_KERNEL_ASSERT2(which != 6);
  FIRSTFAULT_ASSERT_LT(scale, bias);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto scale = firstfault::wire::BitCast<c10::Half>(uint16_t{0x3e00});
  const auto bias = firstfault::wire::BitCast<c10::BFloat16>(uint16_t{0xc050});
#ifdef __CUDACC__
  Fail<<<1, 32>>>(std::atoi(argv[1]), {"at run time"}, scale, bias);
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
#else
  Fail(std::atoi(argv[1]), {"at run time"}, scale, bias);
#endif
}
