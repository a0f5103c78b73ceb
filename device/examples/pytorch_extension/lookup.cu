// An embedding lookup that says which token id was out of range.

#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include "firstfault/pytorch.cuh"

namespace {

__global__ void LookupRows(FIRSTFAULT_LAUNCH_PARAM, const float* table, int64_t rows, int64_t width,
                           const int64_t* ids, float* out) {
  CUDA_KERNEL_ASSERT(width > 0);  // PyTorch's own macros report through firstfault too.
  const int64_t id = ids[blockIdx.x];
  FIRSTFAULT_ASSERT(id >= 0 && id < rows, "token id {} is outside a table of {} rows", id, rows);
  for (int64_t column = threadIdx.x; column < width; column += blockDim.x) {
    out[blockIdx.x * width + column] = table[id * width + column];
  }
}

at::Tensor Lookup(const at::Tensor& table, const at::Tensor& ids) {
  TORCH_CHECK(table.is_cuda() && table.dim() == 2 && table.is_contiguous());
  TORCH_CHECK(ids.device() == table.device() && ids.dim() == 1 && ids.is_contiguous());
  const c10::cuda::CUDAGuard guard(table.device());
  at::Tensor out = table.new_empty({ids.size(0), table.size(1)});
  if (out.numel() == 0) return out;
  FIRSTFAULT_LAUNCH(LookupRows, ids.size(0), 128, 0, c10::cuda::getCurrentCUDAStream(),
                    table.data_ptr<float>(), table.size(0), table.size(1), ids.data_ptr<int64_t>(),
                    out.data_ptr<float>());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return out;
}

void Init(int64_t rank) {
  const firstfault::Status status = firstfault::Init(static_cast<int>(rank));
  TORCH_CHECK(status.ok(), "firstfault: ", status.error);
}

}  // namespace

TORCH_LIBRARY(checked_lookup, library) {
  library.def("init", Init);
  library.def("lookup", Lookup);
}
