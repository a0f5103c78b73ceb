// The ledger's way out: snapshots for the aggregator, and state for the agent's disk.

#include <algorithm>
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

void Ledger::TakeWork(std::vector<v1::Observation>& changes) {
  if (!std::exchange(work_changed_, false)) return;
  v1::Observation& observation = changes.emplace_back();
  observation.mutable_stream()->mutable_run()->set_restart_in_log(restarts_);
  observation.set_progress(work_progress_);
  *observation.mutable_work() = work_;
}

void Ledger::NotePeeked(const v1::Observation& part) {
  v1::Observation blank;
  *blank.mutable_stream() = part.stream();
  if (part.has_speaker()) blank.set_speaker(part.speaker());
  if (part.has_work()) blank.mutable_work();
  const auto same = [&](const v1::Observation& it) {
    return it.SerializeAsString() == blank.SerializeAsString();
  };
  if (std::ranges::none_of(peeked_, same)) peeked_.push_back(std::move(blank));
}

Ledger::Part* Ledger::FindPart(const v1::Observation& observation) {
  const auto stream = streams_.find(observation.stream().prefix());
  if (stream == streams_.end()) return nullptr;
  auto& parts = stream->second.parts;
  const auto part =
      parts.find(observation.has_speaker() ? std::optional(observation.speaker()) : std::nullopt);
  return part == parts.end() ? nullptr : &part->second;
}

void Ledger::TouchPeeked() {
  std::erase_if(peeked_, [&](const v1::Observation& blank) {
    if (blank.stream().run().restart_in_log() != restarts_) return false;
    if (blank.has_work()) {
      ChangeWork();
      return true;
    }
    Part* part = FindPart(blank);
    if (part != nullptr) Touch(*part, Change::kNews);
    return part != nullptr;
  });
}

void Ledger::BlankPeeked() {
  TouchPeeked();
  for (v1::Observation& blank : std::exchange(peeked_, {})) {
    blank.set_progress(cursor_.end + (blank.has_work() ? earlier_bytes_ : 0));
    sealed_.push_back(std::move(blank));
    change_ = Change::kNews;
  }
}

std::vector<v1::Observation> Ledger::TakeChanges() {
  std::vector<v1::Observation> changes = std::exchange(sealed_, {});
  if (changes.empty()) changes.reserve(changed_.size());
  for (Part* part : std::exchange(changed_, {})) {
    part->changed = false;
    Stamp(*part->stream, changes.emplace_back(part->observation));
  }
  TakeWork(changes);
  change_ = Change::kNone;
  return changes;
}

// The findings stay, so that threads are counted across a rotation and alerts are not repeated.
void Ledger::StartFile(std::uint64_t bytes_of_last) {
  earlier_bytes_ += bytes_of_last;
  peeked_.clear();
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
      if (part.steps_at_exception) saved_part.set_steps_at_exception(*part.steps_at_exception);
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
  state.mutable_peeked()->Assign(peeked_.begin(), peeked_.end());
  *state.mutable_work() = work_;
  if (work_changed_) state.set_changed_work_progress(work_progress_);
  state.set_records_no_work(!records_work_);
  state.set_earlier_bytes(earlier_bytes_);
  if (work_fingerprint_) state.set_work_fingerprint(*work_fingerprint_);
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
      if (saved_part.has_steps_at_exception())
        part.steps_at_exception = saved_part.steps_at_exception();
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
  peeked_.assign(state.peeked().begin(), state.peeked().end());
  work_ = state.work();
  work_changed_ = state.has_changed_work_progress();
  work_progress_ = state.changed_work_progress();
  records_work_ = !state.records_no_work();
  earlier_bytes_ = state.earlier_bytes();
  if (state.has_work_fingerprint()) work_fingerprint_ = state.work_fingerprint();
  if (work_changed_) change_ = Change::kWork;
  if (!changed_.empty() || !sealed_.empty()) change_ = Change::kNews;
}

}  // namespace firstfault
