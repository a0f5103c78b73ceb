// Gathers with one bad index. It warns and goes on; with FIRSTFAULT_CHECKS=indices=fatal it fails.

#include <cstdio>

#include "firstfault/assert.cuh"

__global__ void Gather(FIRSTFAULT_LAUNCH_PARAM, const float* table, int rows, const int* indices,
                       float* out) {
  FIRSTFAULT_ASSERT_GT(rows, 0);
  int row = indices[threadIdx.x];
  if (!FIRSTFAULT_CHECK_IN("indices", row >= 0 && row < rows, "row {} is outside {}", row, rows)) {
    row = 0;
  }
  out[threadIdx.x] = table[row];
}

struct Batch {
  float table[4];
  int indices[3];
  float out[3];
};

int main() {
  Batch* batch = nullptr;
  cudaError_t error = cudaMallocHost(&batch, sizeof(Batch));
  if (error == cudaSuccess) {
    *batch = {{10, 11, 12, 13}, {3, 7, 1}, {}};
    FIRSTFAULT_LAUNCH(Gather, 1, 3, 0, nullptr, batch->table, 4, batch->indices, batch->out);
    error = cudaGetLastError();
  }
  if (error == cudaSuccess) error = cudaDeviceSynchronize();
  if (error != cudaSuccess) {
    std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(error));
    return 1;
  }
  std::printf("%g %g %g\n", batch->out[0], batch->out[1], batch->out[2]);
}
