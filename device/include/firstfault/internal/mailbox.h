// Host memory that kernels write failures to, and the host prints them from.

#ifndef FIRSTFAULT_INTERNAL_MAILBOX_H_
#define FIRSTFAULT_INTERNAL_MAILBOX_H_

#include <algorithm>
#include <cstdint>
#include <set>

#include "firstfault/internal/host_report.h"

namespace firstfault::internal {

inline constexpr int kMailboxSlots = 16;

struct Letter {
  uint32_t full;  // The device sets it last, and the host clears it once the letter is printed.
  uint32_t site_token;
  const LaunchLine* launch;
  wire::Record record;
  char site_text[kMaxLineBytes];
};

// One translation unit writes to it, from one device.
struct Mailbox {
  Letter slots[kMailboxSlots];
};

// Prints the waiting letters, oldest first, and frees their slots.
inline void EmptyMailbox(Mailbox& mailbox, std::set<uint32_t>& printed_sites) {
  Letter* waiting[kMailboxSlots];
  Letter** end = waiting;
  for (Letter& letter : mailbox.slots) {
    if (__atomic_load_n(&letter.full, __ATOMIC_ACQUIRE) != 0) *end++ = &letter;
  }
  while (end != waiting) {
    Letter** oldest = std::min_element(waiting, end, [](const Letter* a, const Letter* b) {
      return a->record.time_ns < b->record.time_ns;
    });
    Letter& letter = **oldest;
    *oldest = *--end;
    const bool with_site = printed_sites.insert(letter.site_token).second ||
                           (letter.record.flags & wire::kFatalFlag) != 0;
    WriteToStdout(ReportOf(with_site ? letter.site_text : nullptr, letter.site_token, letter.launch,
                           letter.record));
    __atomic_store_n(&letter.full, 0, __ATOMIC_RELEASE);
  }
}

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_MAILBOX_H_
