#include "decoder/fold/work_folder.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/text.h"
#include "model/values.h"
#include "model/work.h"

namespace firstfault {
namespace {

using Means = Milestone::Means;

// Only the times that other hosts share.
std::optional<absl::Time> TimeOfBeat(const v1::Sighting& seen) {
  if (seen.has_printed_at() && !seen.zone_unknown()) return ToTime(seen.printed_at());
  return seen.has_read_at() ? std::optional(ToTime(seen.read_at())) : std::nullopt;
}

bool IsBar(const v1::Stretch& stretch) { return stretch.has_elapsed(); }

void FinishSaves(v1::Work& work) {
  for (v1::Save& save : *work.mutable_saves() | std::views::reverse) {
    if (!save.unfinished()) break;
    save.clear_unfinished();
  }
}

}  // namespace

bool WorkFolder::IsOf(const Origin& origin, const v1::Stretch& stretch) const {
  return stretch.writer() == writer_ && stretch.has_speaker() == origin.speaker.has_value() &&
         stretch.speaker() == origin.speaker.value_or(0);
}

void WorkFolder::Add(const Origin& origin, WorkLine line, std::string_view text,
                     std::optional<double> clock) {
  if (line.kind == WorkLine::Kind::kMilestone) return AddMilestone(line);
  ledger_.Locate(origin, seen_);
  if (line.kind == WorkLine::Kind::kStep && !IsAnotherCommandsBar(line)) {
    AddStep(origin, line, text, clock);
    const bool saves = line.milestone != nullptr && (line.milestone->means == Means::kSaving ||
                                                     line.milestone->means == Means::kSaved);
    if (saves) AddSave(line);
    return;
  }
  // A bar that has only been drawn shows no work yet.
  if (line.is_bar() && line.step == 0) return;
  v1::WorkTally& tally = *ledger_.ChangeWork().mutable_tally();
  tally.set_other_work(SaturatingSum(tally.other_work(), 1));
  Beat(seen_);
  sections_.AfterWork();
}

// A script goes on after its training has died, and its next command may draw a bar with no title.
bool WorkFolder::IsAnotherCommandsBar(const WorkLine& line) const {
  return line.bare && sections_.has_death() &&
         std::ranges::count(ledger_.work().stretches(), line.counter, &v1::Stretch::counter) == 0;
}

void WorkFolder::AddStart() {
  sections_.NoteStart();
  v1::WorkTally& tally = *ledger_.ChangeWork().mutable_tally();
  tally.set_starts(SaturatingSum(tally.starts(), 1));
  tally.clear_finished();
}

void WorkFolder::AddMilestone(const WorkLine& line) {
  const Means means = line.milestone->means;
  if (means == Means::kStart) AddStart();
  if (means == Means::kSaving || means == Means::kSaved) AddSave(line);
  const auto& saves = ledger_.work().saves();
  if (means == Means::kNotSaved && !saves.empty() && saves.rbegin()->unfinished())
    ledger_.ChangeWork().mutable_saves()->RemoveLast();
  if (means != Means::kFinish) return;
  v1::Work& work = ledger_.ChangeWork();
  work.mutable_tally()->set_finishes(SaturatingSum(work.tally().finishes(), 1));
  work.mutable_tally()->set_finished(true);
  if (!sections_.has_death()) FinishSaves(work);
}

void WorkFolder::AddSave(const WorkLine& line) {
  v1::Work& work = ledger_.ChangeWork();
  v1::Save save;
  if (const std::optional<std::uint32_t> step = line.step ? line.step : LatestStep(work))
    save.set_step(*step);
  if (line.path && ledger_.keeps_context())
    save.set_path(ToField(ledger_.grammar().secrets.Mask(*line.path), limits::kErrorBytes));
  if (line.milestone->means == Means::kSaving) save.set_unfinished(true);

  // Each rank may tell of it, at its beginning and at its end.
  auto& saves = *work.mutable_saves();
  v1::Save* last = saves.empty() ? nullptr : &*saves.rbegin();
  if (last != nullptr && !last->finite() &&
      (last->has_step() && save.has_step() ? last->step() == save.step()
                                           : !save.has_path() || last->path() == save.path())) {
    if (!last->has_path() && save.has_path()) last->set_path(save.path());
    if (!save.unfinished()) last->clear_unfinished();
    return;
  }
  if (saves.size() == limits::kSaves) {
    // The last one that is known to hold no NaN must stay.
    const bool spare_second = !saves[1].finite() || saves[2].finite();
    saves.erase(saves.begin() + (spare_second ? 1 : 2));
  }
  saves.Add(std::move(save));
}

// The Trainer of transformers prints its loss with no step, beside a bar with no title. Its
// evaluations have bars too, which have not run as long.
v1::Stretch* WorkFolder::BarFor(const Origin& origin, const WorkLine& line) {
  if (line.step || !line.loss || (line.epoch && !line.fractional_epoch)) return nullptr;
  v1::Stretch* longest = nullptr;
  for (v1::Stretch& it : *ledger_.ChangeWork().mutable_stretches()) {
    const bool running = line.fractional_epoch || it.last().number() < it.total();
    if (!it.closed() && IsBar(it) && running && IsOf(origin, it) &&
        (longest == nullptr || it.elapsed() > longest->elapsed())) {
      longest = &it;
    }
  }
  return longest;
}

// Keras, and many a loop, gives the epoch on a line of its own above the steps.
void WorkFolder::InheritEpoch(const Origin& origin, WorkLine& line) const {
  if (!line.step || line.epoch) return;
  for (const v1::Stretch& it : ledger_.work().stretches() | std::views::reverse) {
    if (it.closed() || it.counter() != "epoch" || !IsOf(origin, it)) continue;
    if (it.last().has_loss()) return;
    line.epoch = it.last().epoch();
    if (it.has_total_epochs()) line.total_epochs = it.total_epochs();
    return;
  }
}

v1::Stretch* WorkFolder::StretchFor(const Origin& origin, const WorkLine& line, Move& move) {
  v1::Work& work = ledger_.ChangeWork();
  auto& stretches = *work.mutable_stretches();
  const auto known = std::find_if(stretches.rbegin(), stretches.rend(), [&](const v1::Stretch& it) {
    return it.counter() == line.counter && IsOf(origin, it);
  });
  move = known == stretches.rend() ? Move::kFallsBack : MoveOf(*known, line);
  if (move == Move::kStays || (move == Move::kAdvances && !known->closed())) return &*known;

  v1::Stretch next;
  if (known != stretches.rend()) {
    if (move == Move::kFallsBack && !known->bare() && known->lines() > 1) sections_.NoteFallBack();
    CloseStretch(*known);
    // A counter that starts again with each epoch does not end a run of NaNs.
    if (known->has_not_finite() && !sections_.has_death())
      *next.mutable_not_finite() = known->not_finite();
    next.set_bare(known->bare());
  } else {
    next.set_bare(true);
  }
  if (!MakeRoomForStretch(work)) return nullptr;
  next.set_writer(writer_);
  next.set_counter(line.counter);
  if (origin.speaker) next.set_speaker(*origin.speaker);
  if (const auto rank = origin.speaker ? origin.speaker : origin.rank()) next.set_rank(*rank);
  *next.mutable_first_seen() = seen_;
  work.add_stretches()->Swap(&next);
  return &*work.mutable_stretches()->rbegin();
}

void WorkFolder::AddStep(const Origin& origin, WorkLine& line, std::string_view text,
                         std::optional<double> clock) {
  line.shows_loss = ledger_.keeps_context() || !std::isfinite(line.loss.value_or(0));
  // A closing summary gives the last loss and epoch once more.
  if (ledger_.tally().finished() && !line.step && (!line.epoch || line.fractional_epoch)) return;
  writer_.clear();
  origin.AppendKey(Layer::kEngine, writer_);
  if (v1::Stretch* bar = BarFor(origin, line)) return NoteLoss(origin, line, text, *bar);
  InheritEpoch(origin, line);
  Move move = Move::kStays;
  v1::Stretch* stretch = StretchFor(origin, line, move);
  if (stretch == nullptr) return;
  if (!line.bare) stretch->clear_bare();
  const bool was_finite = stretch->has_last_finite_step() ||
                          (stretch->first().has_loss() && std::isfinite(stretch->first().loss()));
  if (line.qualified_loss && !std::isfinite(*line.loss) && !was_finite) line.loss.reset();
  if (move == Move::kStays) {
    if (line.loss != stretch->last().loss() && !stretch->has_not_finite())
      NoteLoss(origin, line, text, *stretch);
    return;
  }
  std::optional<double> waited;
  if (seen_.has_read_at() && stretch->last_seen().has_read_at())
    waited =
        absl::ToDoubleSeconds(ToTime(seen_.read_at()) - ToTime(stretch->last_seen().read_at()));
  const bool later = Advance(line, clock, waited, *stretch);
  stretch->mutable_last_seen()->Swap(&seen_);
  NoteLoss(origin, line, text, *stretch);
  // A setting such as "steps: 1000" looks like a first step, and so does a bar that was only drawn.
  const bool works =
      move == Move::kAdvances || (line.is_bar() ? line.step > 0 : line.loss.has_value());
  if (works) Count(*stretch, later || line.is_bar());
  stretch->set_steps_before(ledger_.tally().steps());
  if (works) sections_.AfterWork();
}

void WorkFolder::Count(const v1::Stretch& stretch, bool prompt) {
  v1::Work& work = ledger_.ChangeWork();
  v1::WorkTally& tally = *work.mutable_tally();
  Beat(stretch.last_seen());
  // One step that all ranks print counts once.
  const bool counted = std::ranges::any_of(work.stretches(), [&](const v1::Stretch& other) {
    return &other != &stretch && !other.closed() && other.steps_before() == tally.steps() &&
           other.last().has_number() && other.last().number() >= stretch.last().number() &&
           other.counter() == stretch.counter();
  });
  if (counted) return;
  tally.set_steps(SaturatingSum(tally.steps(), 1));
  if (prompt) tally.set_prompt_steps(SaturatingSum(tally.prompt_steps(), 1));
  if (stretch.bare()) return;
  tally.clear_finished();
  if (!work.saves().empty() && !sections_.has_death()) FinishSaves(work);
}

void WorkFolder::NoteLoss(const Origin& origin, const WorkLine& line, std::string_view text,
                          v1::Stretch& stretch) {
  if (!line.loss && !line.gradient_norm) return;
  v1::Step& last = *stretch.mutable_last();
  stretch.clear_bare();
  if (line.loss) line.shows_loss ? last.set_loss(*line.loss) : last.clear_loss();
  if (line.fractional_epoch) last.set_epoch(*line.epoch);
  const bool bad_loss = line.loss && !std::isfinite(*line.loss);
  if (!bad_loss && std::isfinite(line.gradient_norm.value_or(0))) {
    if (!line.loss && !stretch.not_finite().gradient()) return;
    stretch.clear_not_finite();
    if (last.has_number()) stretch.set_last_finite_step(last.number());
    for (v1::Save& save : *ledger_.ChangeWork().mutable_saves() | std::views::reverse) {
      if (save.finite() || (save.has_step() && save.step() == last.number())) break;
      save.set_finite(true);
    }
    return;
  }
  v1::Stretch::NotFinite& run = *stretch.mutable_not_finite();
  if (run.lines() == 0) {
    *run.mutable_first() = last;
    ledger_.Locate(origin, *run.mutable_seen());
    run.mutable_line()->set_path(run.seen().path());
    run.mutable_line()->set_line(run.seen().line());
    if (ledger_.keeps_context()) {
      run.mutable_line()->set_text(
          ToField(ledger_.grammar().secrets.Mask(Trim(text)), limits::kContextLineBytes));
    }
  }
  run.set_lines(SaturatingSum(run.lines(), 1));
  run.set_gradient(!bad_loss);
  run.set_zero_loss(line.loss == 0);
}

// A buffer that is flushed gives many lines at one time, and so only one beat.
void WorkFolder::Beat(const v1::Sighting& seen) {
  const std::optional<absl::Time> now = TimeOfBeat(seen);
  if (!now) return;
  v1::Work& work = ledger_.ChangeWork();
  auto& beats = *work.mutable_beats();
  if (!work.has_began()) *work.mutable_began() = seen;
  if (!beats.empty()) {
    const double pause = absl::ToDoubleSeconds(*now - *TimeOfBeat(*beats.rbegin()));
    if (pause < 1) return;
    work.set_longest_pause_seconds(std::max(work.longest_pause_seconds(), pause));
  }
  if (beats.size() == limits::kBeats) beats.erase(beats.begin());
  *beats.Add() = seen;
}

}  // namespace firstfault
