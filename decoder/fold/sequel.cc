#include "decoder/fold/sequel.h"

#include "model/evidence.h"

namespace firstfault {

void Sequel::Watch(bool borrowed) {
  // A line template may hold a spacer that now matters.
  if (!watching()) ledger_.NewEpoch();
  state_.set_borrowed(borrowed && (!watching() || state_.borrowed()));
  state_.set_watching(true);
  state_.set_line(ledger_.line());
  state_.clear_work_lines();
  state_.clear_work_bytes();
  state_.clear_started();
}

void Sequel::After(Ledger::Part& part, v1::Evidence::Severity severity) {
  if (severity == v1::Evidence::IGNORED) return;
  const bool logged = severity == v1::Evidence::LOGGED;
  if (!logged && pending_.empty()) {
    state_.clear_after_work();
    text_before_ = ledger_.recent_text();
  }
  (logged ? logged_ : pending_).insert(&part);
  if (logged) state_.set_lines_to_survive(kManyLines);
  if (!logged || !watching()) Watch(false);
}

bool Sequel::after_work() const {
  const std::string text = std::exchange(text_before_, {});
  if (!text.empty()) state_.set_after_work(ShowsWork(text));
  return state_.after_work();
}

void Sequel::NoteWorkBefore() {
  text_before_.clear();
  state_.set_after_work(true);
}

void Sequel::Note(Activity activity, std::size_t bytes) {
  if (activity == Activity::kStart) state_.set_started(true);
  if (activity == Activity::kWork) {
    state_.set_work_lines(SaturatingSum(state_.work_lines(), 1));
    state_.set_work_bytes(state_.work_bytes() + bytes);
  }
  if (!counting()) return;
  const std::uint32_t left = state_.lines_to_survive();
  const std::uint32_t worth = activity == Activity::kWork ? kManyLines / kFewSteps : 1;
  state_.set_lines_to_survive(left - std::min(left, worth));
  if (!counting()) Survive(v1::Evidence::LOGGED);
}

void Sequel::Survive(v1::Evidence::Severity severity) {
  if (severity < v1::Evidence::LOGGED) logged_.merge(pending_);
  for (Ledger::Part* part : logged_) {
    for (v1::Evidence& evidence : *part->observation.mutable_evidence()) {
      if (IsSurvived(evidence) || evidence.severity() < severity) continue;
      v1::Evidence::Sequel& sequel = *evidence.mutable_sequel();
      *sequel.mutable_seen() = ledger_.Sight({}, "sequel");
      const std::uint32_t now = sequel.seen().line();
      const bool same_file = sequel.seen().path() == evidence.seen().path();
      sequel.set_lines(now - (same_file ? std::min(now, evidence.seen().line()) : 0));
      ledger_.Touch(*part, Change::kNews);
    }
  }
  logged_.clear();
}

void Sequel::Stop() {
  state_.Clear();
  text_before_.clear();
  logged_.clear();
  pending_.clear();
}

void Sequel::Save(v1::SequelState& saved) const {
  saved = state_;
  saved.set_after_work(after_work());
}

void Sequel::Restore(const v1::SequelState& saved) {
  state_ = saved;
  text_before_.clear();
}

}  // namespace firstfault
