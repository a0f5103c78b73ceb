// The transport of -DFIRSTFAULT_MAILBOX: stores to host memory, then a trap. Any printf or assert
// in a kernel makes ptxas serialise its wgmma instructions.

#ifndef FIRSTFAULT_INTERNAL_MAILBOX_TRANSPORT_CUH_
#define FIRSTFAULT_INTERNAL_MAILBOX_TRANSPORT_CUH_

#include <map>

#include "firstfault/internal/device_state.cuh"
#include "firstfault/internal/mailbox_watcher.h"

namespace firstfault::internal {
namespace {

__device__ Mailbox* device_mailbox;
// Writers exclude each other in device memory: most buses have no atomics on the host's.
__device__ unsigned int slot_locks[kMailboxSlots];

// The registry calls this under its lock.
inline const char* UploadThisUnit(Settings settings) {
  static std::map<int, SharedPages> pages_of_device;
  int device = 0;
  cudaError_t error = UploadSettings(settings);
  if (error == cudaSuccess) error = cudaGetDevice(&device);
  if (error != cudaSuccess) return UploadError(error);

  const SharedPages& pages = pages_of_device.try_emplace(device, sizeof(Mailbox)).first->second;
  if (error = pages.Pin(); error != cudaSuccess) return UploadError(error);
  void* mailbox = pages.bytes();
  if (!MailboxWatcher::OfThisLibrary().Watch(static_cast<Mailbox*>(mailbox))) {
    return "cannot start the mailbox's thread";
  }
  return UploadError(CopyToSymbol(&device_mailbox, &mailbox, sizeof(mailbox)));
}

// Locks an empty slot, or returns -1 if the host leaves them all full for about a second.
__device__ __forceinline__ int LockEmptySlot(const Mailbox& mailbox) {
#pragma unroll 1
  for (int attempt = 0; attempt < kNapsPerSecond * kMailboxSlots; ++attempt) {
    const int slot = attempt % kMailboxSlots;
    if (atomicExch(&slot_locks[slot], 1) == 0) {
      __threadfence_system();
      if (ReadAfresh(mailbox.slots[slot].full) == 0) return slot;
      atomicExch(&slot_locks[slot], 0);
    }
    if (slot == kMailboxSlots - 1) Nap();
  }
  return -1;
}

struct Pending {
  const Site* site;
  const LaunchLine* launch;
};

using PendingRef = const Pending&;

// The site's text always goes along; the host knows whether it has printed it.
template <class Captured>
__device__ __forceinline__ void Send(const Pending& pending, bool fatal, bool /*with_site*/,
                                     const Captured& values) {
  Mailbox* mailbox = device_mailbox;
  const int slot = mailbox == nullptr ? -1 : LockEmptySlot(*mailbox);
  if (slot < 0) return;
  Letter& letter = mailbox->slots[slot];
  Fill(letter.record, fatal, values);
  letter.record.launch_token = 0;
  letter.launch = pending.launch;
  const Site* site = pending.site;
  letter.site_token = site->token;
#pragma unroll 1
  for (int i = 0; (letter.site_text[i] = site->text[i]) != '\0'; ++i) continue;
  __threadfence_system();
  *const_cast<volatile uint32_t*>(&letter.full) = 1;
  __threadfence_system();

  // Once the program sees the trap it may abort, so the line has to be out before that.
#pragma unroll 1
  for (int naps = 0; fatal && naps < kNapsPerSecond && ReadAfresh(letter.full) != 0; ++naps) Nap();
  atomicExch(&slot_locks[slot], 0);
}

// Where ptxas sees a thread end with a wgmma in flight it inserts a wait, and on a divergent path
// it then serialises them all (C7518). So it is left to think that a failure returns.
__device__ __forceinline__ void MarkUnreachable() {}

__device__ __forceinline__ void EndKernel(PendingRef /*pending*/) { Trap(); }

}  // namespace
}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_MAILBOX_TRANSPORT_CUH_
