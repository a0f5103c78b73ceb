#include "decoder/fold/restarts.h"

#include "base/text.h"
#include "model/evidence.h"

namespace firstfault {
namespace {

bool IsNativeFrame(std::string_view text) { return Contains(text, "frame #"); }

}  // namespace

bool Restarts::LauncherEnded(const Origin& origin) const {
  return !ended_launchers_.empty() &&
         (ended_launchers_.contains("") || ended_launchers_.contains(origin.LauncherKey()));
}

void Restarts::EndLaunch(const Origin& origin) {
  ++launches_ended_;
  sequel_.Watch(false);
  if (ended_launchers_.size() < limits::kStreamsPerLog &&
      ended_launchers_.insert(origin.LauncherKey()).second) {
    ledger_.NewEpoch();
  }
}

void Restarts::EndStep() {
  step_ended_ = true;
  sequel_.Watch(false);
}

void Restarts::ExpectWork() {
  sequel_.Watch(false);
  sequel_.state().set_restarted(true);
}

void Restarts::NoteEnd(const Origin& origin, bool failed) {
  if (origin.speaker && ranks_heard_.size() < limits::kStreamsPerLog)
    ranks_heard_.insert(*origin.speaker);
  if (failed && origin.local_rank()) local_ranks_failed_.insert(*origin.local_rank());
}

void Restarts::Restart(std::uint32_t restarts) {
  ledger_.Restart(restarts);
  sequel_.Stop();
  ended_launchers_.clear();
  launches_ended_ = 0;
  step_ended_ = false;
  ranks_heard_.clear();
  local_ranks_failed_.clear();
}

void Restarts::BeforeFailure(const Origin& origin, bool from_device, bool may_trail) {
  const Ledger::Stream* stream = ledger_.FindStream(origin, from_device);
  const bool failed_before = stream != nullptr && stream->failed;
  const Ledger::When last = failed_before ? stream->last_failure : ledger_.last_failure();
  // With no label, the launcher that ended may be another node's.
  const bool own_launcher =
      !origin.LauncherKey().empty() || !several_launchers_ ||
      (origin.speaker && ranks_heard_.contains(*origin.speaker) && !may_trail);
  if ((LauncherEnded(origin) && own_launcher) || (over() && sequel_.started()) ||
      (!(failed_before && may_trail) && LongAfter(last, ledger_.WhenIs(origin)))) {
    Restart();
  }
}

// Whether the one rank that a worker's stream named has said how it ended.
bool Restarts::WorkerHasEnded(const Origin& origin) {
  const Ledger::Stream* stream = ledger_.FindStream(origin, false);
  if (!origin.local_rank() || stream == nullptr) return false;
  const auto& named = stream->writer.named_ranks();
  return named.size() == 1 && ranks_heard_.contains(named[0]);
}

// Whether a process that had ended before its launcher did now ends in the same way again.
bool Restarts::EndsAgain(const Origin& origin, const v1::Evidence& evidence) {
  const Ledger::Part* part = ledger_.FindPart(origin, false);
  if (part == nullptr || part->launches_ended == launches_ended_) return false;
  // With no rank and no label, it may be any other node's process.
  const bool named = origin.speaker || !origin.LauncherKey().empty();
  if (!named && (step_ended_ || several_launchers_ || IsWorkerExit(evidence))) return false;
  // A watchdog repeats its timeout, and a launcher's summary follows its first word.
  const bool last_word = evidence.role() == v1::Evidence::FAILURE || IsWorkerExit(evidence);
  return last_word && std::ranges::any_of(part->observation.evidence(), [&](const auto& earlier) {
           return earlier.row() == evidence.row() &&
                  (IsWorkerExit(evidence) || earlier.signature() == evidence.signature());
         });
}

void Restarts::Before(const Origin& origin, const Classified& line) {
  const v1::Evidence& evidence = line.evidence;
  if (IsGpuFailure(evidence)) {
    const Ledger::Part* part = ledger_.FindPart(origin, false);
    const auto same = [&](auto& it) { return it.error() == evidence.error() && !IsTorn(it); };
    return BeforeFailure(
        origin, false, part == nullptr || std::ranges::none_of(part->observation.evidence(), same));
  }
  if (evidence.severity() == v1::Evidence::IGNORED) return;
  const bool logged = evidence.severity() == v1::Evidence::LOGGED;
  const bool failure = evidence.role() == v1::Evidence::FAILURE && !evidence.impersonal();
  // One rank may still be starting when another has failed, and then it only loses its peer.
  const bool afresh = !logged && (failure || evidence.role() == v1::Evidence::STOP);
  const bool alone = ranks_heard_.empty() && !several_launchers_ && !ledger_.has_failure();
  if (!over()) {
    const bool new_run = sequel_.started() || (failure && sequel_.Works());
    if (afresh && alone && sequel_.has_grave() && (new_run || sequel_.FarBehind())) GoOn(new_run);
    return;
  }
  // A launcher relays its workers' lines before its own, but not before another launcher's.
  const bool relayed_late = origin.speaker ? !origin.LauncherKey().empty() &&
                                                 ended_launchers_.contains(origin.LauncherKey())
                                           : LauncherEnded(origin) && WorkerHasEnded(origin);
  const bool new_run = sequel_.started() || (failure && alone && sequel_.FarBehind());
  if ((afresh && new_run) || (failure && relayed_late) || EndsAgain(origin, evidence)) Restart();
}

bool Restarts::GoOn(bool new_run) {
  if (sequel_.after_work() && new_run) {
    Restart();
    return true;
  }
  sequel_.Survive(v1::Evidence::UNCAUGHT);
  return false;
}

void Restarts::NoteWork(std::string_view text) {
  Ledger::Part& part = ledger_.PartOf(ledger_.StreamOf({}, false), std::nullopt);
  v1::Evidence& restart = *part.observation.add_evidence();
  restart.set_row(kRestartRow);
  restart.set_role(v1::Evidence::RESTART);
  restart.set_impersonal(true);
  if (ledger_.keeps_context()) restart.set_text(ToField(Trim(text), limits::kContextLineBytes));
  *restart.mutable_seen() = ledger_.Sight({}, kRestartRow);
  ledger_.Touch(part, Change::kNews);
}

void Restarts::ReadOrdinary(const Shaped& text) {
  // Only text that is read as it is written shows its order against the other file's.
  if (!sequel_.watching() || (sequel_.borrowed() && !ledger_.is_live())) return;
  // A C++ stack belongs to the error above it.
  if (text.Passes<IsNativeFrame>()) return;
  const Activity activity = ActivityOf(text);
  sequel_.Note(activity, text->size());
  if (activity != Activity::kWork) return;

  const bool gone_on = sequel_.StartedAndWorks() || sequel_.WorksOn();
  // A step that failed before any work, and with no workers, only prepared the job.
  if (gone_on && launches_ended_ == 0 && ranks_heard_.empty() && !sequel_.after_work() &&
      sequel_.has_grave())
    step_ended_ = false;
  // A launcher that has not gone starts its workers again without a word.
  const bool again = over() ? gone_on || (!step_ended_ && sequel_.Works())
                            : ledger_.has_failure() && sequel_.StartedAndWorks();
  if (again) {
    Restart();
    return NoteWork(text);
  }
  if (over() || ledger_.has_failure()) return;
  if (sequel_.state().restarted()) {
    sequel_.state().clear_restarted();
    NoteWork(text);
  }
  // Other ranks go on starting for a while after one has failed.
  const bool past = sequel_.WorksOn() || (gone_on && ranks_heard_.empty());
  if (past && sequel_.has_grave() && GoOn(sequel_.started())) NoteWork(text);
  if (sequel_.idle()) sequel_.Stop();
}

void Restarts::Follow(const Restarts& other) {
  if (other.ledger_.restarts() > ledger_.restarts()) Restart(other.ledger_.restarts());
  if (other.ledger_.restarts() != ledger_.restarts()) return;
  if (const auto rank = other.ledger_.opening_rank()) ledger_.OpenWith(*rank);
  bool news = other.step_ended_ && !std::exchange(step_ended_, true);
  several_launchers_ |= other.several_launchers_;
  if (other.launches_ended_ > launches_ended_) {
    launches_ended_ = other.launches_ended_;
    ended_launchers_.insert(other.ended_launchers_.begin(), other.ended_launchers_.end());
    ledger_.NewEpoch();
    news = true;
  }
  if (news) sequel_.Watch(true);
  if (over() && other.sequel_.started()) sequel_.state().set_started(true);
}

void Restarts::Save(v1::LedgerState& state) const {
  state.mutable_ended_launchers()->Assign(ended_launchers_.begin(), ended_launchers_.end());
  state.set_launches_ended(launches_ended_);
  state.set_launcher_gone(step_ended_);
  state.set_several_launchers(several_launchers_);
  sequel_.Save(*state.mutable_sequel());
}

void Restarts::Restore(const v1::LedgerState& state) {
  ended_launchers_ = {state.ended_launchers().begin(), state.ended_launchers().end()};
  launches_ended_ = std::max<std::uint32_t>(state.launches_ended(), ended_launchers_.size());
  step_ended_ = state.launcher_gone();
  several_launchers_ = state.several_launchers();
  ledger_.ForEachPart([&](Ledger::Part& part) {
    const v1::Writer& writer = part.stream->writer;
    if (part.stream->failed && writer.has_local_rank())
      local_ranks_failed_.insert(writer.local_rank());
    for (const v1::Evidence& evidence : part.observation.evidence()) {
      if (MayBeSurvived(evidence)) sequel_.After(part, evidence.severity());
      if (part.observation.has_speaker() && TellsOfEnd(evidence))
        ranks_heard_.insert(part.observation.speaker());
    }
    if (part.observation.has_speaker() && !part.observation.asserts().empty())
      ranks_heard_.insert(part.observation.speaker());
  });
  sequel_.Restore(state.sequel());
}

}  // namespace firstfault
