#include "agent/read/source.h"

#include <algorithm>
#include <array>

#include "model/values.h"

namespace firstfault {
namespace {

constexpr absl::Duration kGrowthInterval = absl::Seconds(1);
constexpr absl::Duration kWorkInterval = absl::Seconds(5);
constexpr absl::Duration kAlarmedWorkInterval = absl::Milliseconds(250);
// A whole record is trusted soon. One that is cut short is more likely still being written.
constexpr std::array kPeekAfter = {absl::Milliseconds(150), absl::Seconds(3)};

}  // namespace

void Source::Peek(bool even_if_cut_short, Changes& changes) {
  Decoder::Peeked peeked = RecalledDecoder().Peek(even_if_cut_short);
  if (peeked.fingerprint) changes.fingerprint = peeked.fingerprint;
  MoveAll(std::move(peeked.observations), changes.observations);
  bar_grew_ = false;
}

absl::Time Source::PeekDue() const {
  return peeks_ < std::ssize(kPeekAfter) ? last_fed_ + kPeekAfter[peeks_] : absl::InfiniteFuture();
}

absl::Time Source::WorkDue() const {
  const bool alarmed = alarmed_ || decoder_->ledger().has_failure();
  return last_taken_ + (alarmed ? kAlarmedWorkInterval : kWorkInterval);
}

absl::Time Source::Due() const {
  const Change change = decoder_->ledger().change();
  if (change == Change::kNews) return absl::InfinitePast();
  absl::Time due =
      change == Change::kGrowth ? last_taken_ + kGrowthInterval : absl::InfiniteFuture();
  if (change == Change::kWork || (bar_grew_ && decoder_->HasUnfinishedBar()))
    due = std::min(due, WorkDue());
  return PeekDue() < due && decoder_->HasUnfinishedEvidence() ? PeekDue() : due;
}

Source::Changes Source::TakeDue(absl::Time now) {
  // The wall clock may have been set back.
  last_fed_ = std::min(last_fed_, now);
  last_taken_ = std::min(last_taken_, now);
  if (now < Due()) return {};
  const bool bar_due = bar_grew_ && now >= WorkDue() && decoder_->HasUnfinishedBar();
  last_taken_ = now;
  Changes changes = TakeWholeLines();
  if (now >= PeekDue() && decoder_->HasUnfinishedEvidence()) {
    const bool last_peek = now >= last_fed_ + kPeekAfter.back();
    peeks_ = last_peek ? static_cast<int>(kPeekAfter.size()) : 1;
    Peek(last_peek, changes);
  } else if (bar_due) {
    Peek(false, changes);
  }
  return changes;
}

Source::Changes Source::TakeAll() {
  Changes changes = TakeWholeLines();
  if (decoder_->HasUnfinishedEvidence() || decoder_->HasUnfinishedBar()) Peek(false, changes);
  return changes;
}

}  // namespace firstfault
