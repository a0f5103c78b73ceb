#include "agent/read/log.h"

#include <algorithm>

#include "agent/naming/naming.h"
#include "model/values.h"

namespace firstfault {

std::vector<v1::Gap> Log::Cover(CoverageBook& book) {
  book.AddLog(identity(), world_size_);
  std::erase_if(gaps_, [&](const v1::Gap& gap) {
    return !book.AddGap(identity(), gap.path(), gap.reason(), gap.count());
  });
  return std::exchange(gaps_, {});
}

void Log::AddGap(const std::string& path, const std::string& reason, std::uint32_t count) {
  v1::Gap& gap = gaps_.emplace_back();
  gap.set_path(path);
  gap.set_reason(reason);
  gap.set_count(count);
}

void Log::NoteLimits(const std::string& path, const Decoder& decoder) {
  const Ledger& ledger = decoder.ledger();
  if (decoder.long_lines() > 0)
    AddGap(path, "a line over 128 KiB was cut, which may split a record", decoder.long_lines());
  if (ledger.too_many_streams()) AddGap(path, "writers past the first 131,072 are not told apart");
  if (ledger.too_many_threads()) AddGap(path, "threads past the limit were not counted");
  world_size_ = std::max(world_size_, ledger.world_size());
}

void Log::Pair(Source& out, Source& err, absl::Time now) {
  out.decoder().FollowRestarts(err.decoder());
  err.decoder().FollowRestarts(out.decoder());
  if (!out.decoder().ledger().has_failure() && !err.decoder().ledger().has_failure())
    return ForgetFailure();
  if (!failed_at_) failed_at_ = now;
  for (const auto& [failed, other] : {std::pair(&err, &out), std::pair(&out, &err)}) {
    if (now - *failed_at_ < kAftermath && other->decoder().OwesLastLines(failed->decoder()))
      other->RecalledDecoder().NoteLastLines(failed->decoder());
  }
}

void Log::Emit(Source& source, Source::Changes changes) {
  if (changes.observations.empty()) return;
  const Key key = KeyOf(source, changes.fingerprint);
  for (v1::Observation& observation : changes.observations) {
    Identify(key.identity, key.source, host_, observation);
    observation.set_progress(observation.progress() + key.rewinds);
  }
  MoveAll(std::move(changes.observations), observations_);
}

}  // namespace firstfault
