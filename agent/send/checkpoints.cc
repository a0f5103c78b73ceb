#include "agent/send/checkpoints.h"

#include <malloc.h>

#include <algorithm>

#include "agent/send/saved_bytes.h"
#include "base/clock.h"

namespace firstfault {
namespace {

// Reading again what was read since the last save is harmless, so plain progress can wait.
constexpr absl::Duration kSaveProgressAfter = absl::Seconds(10);
constexpr absl::Duration kSaveResultsAfter = absl::Milliseconds(500);
// Of an alert by a whole save, when the state cannot be amended.
constexpr absl::Duration kLongestHoldUp = absl::Milliseconds(50);

}  // namespace

void Checkpoints::BeforeDelivery(absl::Time now) {
  // The wall clock was set back.
  if (const absl::Duration back = std::exchange(last_seen_, now) - now;
      back > absl::ZeroDuration()) {
    due_ -= back;
    rested_at_ -= back;
  }
  if (watcher_.has_results() || watcher_.has_new_keys())
    due_ = std::min(due_, now + kSaveResultsAfter);
  if (watcher_.advanced()) due_ = std::min(due_, now + kSaveProgressAfter);
  if (!watcher_.has_new_keys()) return;
  // The whole state takes longer with each file, and an alert is waiting.
  v1::Checkpoint changes;
  watcher_.SaveNewKeys(changes);
  HideSecretsInBytes(watcher_.secrets(), changes);
  AddOutbox(saved_version_, changes);
  if (store_.Amend(changes)) return;
  due_ = now;
  if (last_save_took_ <= kLongestHoldUp) Save();
}

absl::Time Checkpoints::AfterDelivery(absl::Time now) {
  if (now >= std::max(due_, rested_at_)) Save();
  return std::max(due_, rested_at_);
}

void Checkpoints::Save() {
  const absl::Time start = SteadyNow();
  v1::Checkpoint state;
  watcher_.Save(state);
  HideSecretsInBytes(watcher_.secrets(), state);
  AddOutbox(0, state);
  const bool saved = store_.Save(std::move(state));
  // The copy was as large as the state, and glibc would keep its memory.
  malloc_trim(0);
  last_save_took_ = SteadyNow() - start;
  const absl::Time end = last_seen_ + last_save_took_;
  // A large state takes a twentieth of the time at most.
  rested_at_ = end + std::min(20 * last_save_took_, kSaveProgressAfter);
  due_ = saved ? absl::InfiniteFuture() : end + absl::Seconds(1);
}

void Checkpoints::AddOutbox(std::uint64_t after_version, v1::Checkpoint& state) {
  for (v1::Observation& observation : outbox_.Unacknowledged(after_version)) {
    *state.add_outbox() = std::move(observation);
  }
  saved_version_ = outbox_.version();
}

}  // namespace firstfault
