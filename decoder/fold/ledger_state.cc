// The ledger's way out: snapshots for the aggregator, and state for the agent's disk.

#include "decoder/fold/ledger.h"

namespace firstfault {
namespace {

void SaveTime(Ledger::When when, v1::FailureTime& saved) {
  saved.set_seconds(when.seconds);
  saved.set_zone_unknown(when.zone_unknown);
}

Ledger::When RestoreTime(const v1::FailureTime& saved) {
  return {saved.seconds(), saved.zone_unknown()};
}

}  // namespace

void Ledger::Stamp(const Stream& stream, v1::Observation& observation) const {
  observation.mutable_stream()->set_prefix(stream.prefix);
  observation.mutable_stream()->mutable_run()->set_restart_in_log(restarts_);
  *observation.mutable_writer() = stream.writer;
}

std::vector<v1::Observation> Ledger::TakeChanges() {
  std::vector<v1::Observation> changes = std::exchange(sealed_, {});
  if (changes.empty()) changes.reserve(changed_.size());
  for (Part* part : std::exchange(changed_, {})) {
    part->changed = false;
    Stamp(*part->stream, changes.emplace_back(part->observation));
  }
  change_ = Change::kNone;
  return changes;
}

// The findings stay, so that threads are counted across a rotation and alerts are not repeated.
void Ledger::StartFile() {
  ForEachPart([](Part& part) {
    for (const std::unique_ptr<Site>& site : part.sites) site->finding->set_lines(0);
    part.observation.set_torn_lines(0);
    part.observation.set_lines_left_out(0);
  });
  fingerprint_.reset();
  // The file's first assert line must take the slow path, which makes the fingerprint.
  ++epoch_;
}

void Ledger::Save(v1::LedgerState& state) const {
  for (const auto& [prefix, stream] : streams_) {
    v1::StreamState& saved = *state.add_streams();
    saved.set_prefix(prefix);
    *saved.mutable_writer() = stream.writer;
    saved.set_failed(stream.failed);
    SaveTime(stream.last_failure, *saved.mutable_last_failure());
    for (const auto& [speaker, part] : stream.parts) {
      v1::PartState& saved_part = *saved.add_parts();
      *saved_part.mutable_observation() = part.observation;
      saved_part.set_changed(part.changed);
      if (part.latest) saved_part.set_latest(*part.latest);
      saved_part.set_launches_ended(part.launches_ended);
      for (const bool warning : {false, true}) {
        for (const std::unique_ptr<Site>& site : part.sites) {
          if (site->warning != warning) continue;
          const std::vector<std::uint64_t> words = site->threads.Save();
          saved_part.add_threads()->mutable_words()->Assign(words.begin(), words.end());
        }
      }
    }
  }
  state.set_restarts(restarts_);
  if (opening_rank_) state.set_opening_rank(*opening_rank_);
  SaveTime(last_failure_, *state.mutable_last_failure());
  if (world_size_) state.set_world_size(*world_size_);
  if (fingerprint_) state.set_fingerprint(*fingerprint_);
  state.mutable_sealed()->Assign(sealed_.begin(), sealed_.end());
}

void Ledger::Restore(const v1::LedgerState& state) {
  for (const v1::StreamState& saved : state.streams()) {
    Stream& stream = streams_[saved.prefix()];
    stream = {
        saved.prefix(), saved.writer(), {}, saved.failed(), RestoreTime(saved.last_failure())};
    failed_ |= stream.failed;
    for (const v1::PartState& saved_part : saved.parts()) {
      const v1::Observation& observation = saved_part.observation();
      Part& part = PartOf(
          stream, observation.has_speaker() ? std::optional(observation.speaker()) : std::nullopt);
      part.observation = observation;
      for (v1::Finding& finding : *part.observation.mutable_asserts()) Track(part, finding, false);
      for (v1::Finding& finding : *part.observation.mutable_warnings()) Track(part, finding, true);
      for (int i = 0; i < saved_part.threads_size() && i < std::ssize(part.sites); ++i) {
        const auto& words = saved_part.threads(i).words();
        part.sites[i]->threads.Restore({words.data(), static_cast<std::size_t>(words.size())},
                                       thread_budget_);
      }
      if (saved_part.has_latest()) part.latest = saved_part.latest();
      part.launches_ended = saved_part.launches_ended();
      part.changed = saved_part.changed();
      if (part.changed) changed_.push_back(&part);
    }
  }
  restarts_ = state.restarts();
  if (state.has_opening_rank()) opening_rank_ = state.opening_rank();
  last_failure_ = RestoreTime(state.last_failure());
  if (state.has_world_size()) world_size_ = state.world_size();
  if (state.has_fingerprint()) fingerprint_ = state.fingerprint();
  sealed_.assign(state.sealed().begin(), state.sealed().end());
  if (!changed_.empty() || !sealed_.empty()) change_ = Change::kNews;
}

}  // namespace firstfault
