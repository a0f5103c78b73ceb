// The host's side of the device library. Plain C++17, so any source file may include it.
//
// Every call applies to the current CUDA device and to all the code loaded so far, in any
// translation unit or shared library. Call again for another device, after loading a library and
// after cudaDeviceReset(). A change reaches kernels that are already queued or captured in a graph.
// The calls are thread-safe, and allowed during stream capture.

#ifndef FIRSTFAULT_RUNTIME_H_
#define FIRSTFAULT_RUNTIME_H_

#include "firstfault/internal/registry.h"

namespace firstfault {

struct [[nodiscard]] Status {
  const char* error = nullptr;  // Static text.

  bool ok() const { return error == nullptr; }
};

// Applies FIRSTFAULT_CHECKS, opens the mailbox where there is one, and puts the device in records.
inline Status Init() {
  internal::Registry& registry = internal::Registry::SharedV1().WithEnvironment();
  registry.MarkChanged();
  return {registry.Upload()};
}

// Also puts the process's global rank in records.
inline Status Init(int rank) {
  if (rank < 0) return {"a rank cannot be negative"};
  internal::Registry::SharedV1().SetRank(static_cast<uint32_t>(rank));
  return Init();
}

// Replaces FIRSTFAULT_CHECKS, then does what Init() does. `modes` is a list such as
// "fatal,indices=warn": fatal, warn or silent, for all checks or for one group. A malformed list
// changes nothing.
inline Status SetCheckModes(const char* modes) {
  internal::CheckModes parsed = {};
  if (const char* error = internal::ParseCheckModes(modes, parsed)) return {error};
  internal::Registry::SharedV1().WithEnvironment().SetCheckModes(parsed);
  return Init();
}

}  // namespace firstfault

#endif  // FIRSTFAULT_RUNTIME_H_
