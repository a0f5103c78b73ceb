// Adds the launching file, line and function, the kernel's name and its stream to a failure.
//
//   __global__ void Gather(FIRSTFAULT_LAUNCH_PARAM, const float* table, int rows) { ... }
//   FIRSTFAULT_LAUNCH(Gather, blocks, 256, 0, stream, table, rows);
//
// Asserts find the parameter by its name, `firstfault_launch`. To reach those in a __device__
// function, give it the parameter too and pass that on.

#ifndef FIRSTFAULT_LAUNCH_CUH_
#define FIRSTFAULT_LAUNCH_CUH_

#include "firstfault/internal/launch_line.h"

#if defined(__CUDACC__) && !defined(__HIPCC__) && !defined(FIRSTFAULT_DISABLE)
#include "firstfault/internal/launch_table.cuh"
#endif

namespace firstfault {

// Pass `firstfault::Launch{}` to start such a kernel without the macro.
struct Launch {
  const internal::LaunchLine* line = nullptr;
};

namespace internal {

enum NoLaunch {};

FIRSTFAULT_HOST_DEVICE constexpr Launch LaunchInScope(Launch launch) { return launch; }
FIRSTFAULT_HOST_DEVICE constexpr Launch LaunchInScope(NoLaunch (* /*fallback*/)()) { return {}; }

}  // namespace internal
}  // namespace firstfault

// What the name means where no parameter has it. A function, since hiding one raises no -Wshadow.
FIRSTFAULT_HOST_DEVICE inline firstfault::internal::NoLaunch firstfault_launch() { return {}; }

#define FIRSTFAULT_LAUNCH_PARAM [[maybe_unused]] const ::firstfault::Launch firstfault_launch

// As `kernel<<<grid, block, shared_bytes, stream>>>(...)`, errors included, after doing what
// firstfault::Init() does if that is due. Put a kernel's name in parentheses if it holds a comma.
#if defined(__HIPCC__) || defined(FIRSTFAULT_DISABLE)
#define FIRSTFAULT_LAUNCH(kernel, grid, block, shared_bytes, stream, ...) \
  kernel<<<(grid), (block), (shared_bytes), (stream)>>>(::firstfault::Launch{}, ##__VA_ARGS__)
#else
#define FIRSTFAULT_LAUNCH(kernel, grid, block, shared_bytes, stream, ...)                      \
  do {                                                                                         \
    static const ::firstfault::internal::LaunchSource firstfault_source = {__FILE__, __LINE__, \
                                                                           __func__, #kernel}; \
    const cudaStream_t firstfault_stream = (stream);                                           \
    const ::firstfault::Launch firstfault_prepared = {                                         \
        ::firstfault::internal::LaunchTable::OfThisLibrary().Prepare(firstfault_source,        \
                                                                     firstfault_stream)};      \
    kernel<<<(grid), (block), (shared_bytes), firstfault_stream>>>(firstfault_prepared,        \
                                                                   ##__VA_ARGS__);             \
  } while (false)
#endif

#endif  // FIRSTFAULT_LAUNCH_CUH_
