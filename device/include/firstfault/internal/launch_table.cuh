// Keeps one launch line for each call site and stream, where failing kernels can read it.

#ifndef FIRSTFAULT_INTERNAL_LAUNCH_TABLE_CUH_
#define FIRSTFAULT_INTERNAL_LAUNCH_TABLE_CUH_

#include <cstdint>
#include <cstdio>
#include <map>
#include <mutex>
#include <utility>

#include "firstfault/internal/cuda_calls.cuh"
#include "firstfault/internal/launch_line.h"
#include "firstfault/internal/registry.h"

namespace firstfault::internal {

// Hidden: each shared library has its own, keyed by addresses in that library.
class __attribute__((visibility("hidden"))) LaunchTable {
 public:
  // Never destroyed, since a kernel may be launched from a static destructor.
  static LaunchTable& OfThisLibrary() {
    static auto* table = new LaunchTable;
    return *table;
  }

  // Also brings the current device's settings up to date. Null if there is no room or no device.
  const LaunchLine* Prepare(const LaunchSource& source, cudaStream_t stream) {
    int device = 0;
    if (cudaGetDevice(&device) != cudaSuccess) return nullptr;
    const std::lock_guard<std::mutex> lock(mutex_);
    if (!Refresh(devices_[device])) return nullptr;

    const Key key(&source, reinterpret_cast<uintptr_t>(stream));
    if (const auto known = lines_.find(key); known != lines_.end()) return known->second;
    if (lines_.size() == kCapacity) return nullptr;
    LaunchLine* line = static_cast<LaunchLine*>(pages_.bytes()) + lines_.size();
    *line = LaunchLineOf(source, key.second);
    return lines_[key] = line;
  }

 private:
  static constexpr size_t kCapacity = 4096;

  using Key = std::pair<const LaunchSource*, uintptr_t>;

  struct Device {
    uint32_t generation = 0;
    bool can_read_lines = false;
  };

  bool Refresh(Device& device) {
    Registry& registry = Registry::SharedV1();
    const uint32_t generation = registry.generation();
    if (device.generation == generation) return device.can_read_lines;
    device.generation = generation;
    // A launch has no status to return, and must go ahead regardless.
    if (const char* error = registry.WithEnvironment().Upload()) {
      std::fprintf(stderr, "firstfault: %s\n", error);
    }
    device.can_read_lines = pages_.Pin() == cudaSuccess;
    if (!device.can_read_lines) cudaGetLastError();
    return device.can_read_lines;
  }

  std::mutex mutex_;
  SharedPages pages_{kCapacity * sizeof(LaunchLine)};
  std::map<int, Device> devices_;
  std::map<Key, const LaunchLine*> lines_;
};

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_LAUNCH_TABLE_CUH_
