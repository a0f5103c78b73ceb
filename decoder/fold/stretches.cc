#include "decoder/fold/stretches.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "model/limits.h"
#include "model/work.h"

namespace firstfault {
namespace {

using Steps = google::protobuf::RepeatedPtrField<v1::Step>;

constexpr double kDaySeconds = 24 * 3600;
constexpr double kRecentApartSeconds = 60;
constexpr int kSamplesOnceClosed = 16;

bool BeginsEpoch(const v1::Step& last, const WorkLine& line) {
  return line.epoch && !line.fractional_epoch && last.has_epoch() && *line.epoch > last.epoch() &&
         line.step <= last.number();
}

std::uint64_t StepsMade(const v1::Stretch& stretch, const WorkLine& line) {
  const v1::Step& last = stretch.last();
  if (!line.step) return 1;
  if (!BeginsEpoch(last, line)) return *line.step - last.number();
  return std::max<std::uint64_t>(
      1, std::max(stretch.total(), last.number()) - last.number() + *line.step);
}

// By a bar's own timer, or else by the lines' times of day.
std::optional<double> SecondsPassed(const v1::Stretch& stretch, const WorkLine& line,
                                    std::optional<double> clock) {
  if (line.elapsed && stretch.has_elapsed())
    return *line.elapsed - (*line.elapsed < stretch.elapsed() ? 0 : stretch.elapsed());
  if (!clock || !stretch.has_clock()) return std::nullopt;
  const double passed = std::fmod(*clock - stretch.clock() + kDaySeconds, kDaySeconds);
  // What seems to go back is an estimate of the time that is left.
  return passed < kDaySeconds / 2 ? std::optional(passed) : std::nullopt;
}

void Halve(Steps& steps) {
  for (int i = 1; 2 * i < steps.size(); ++i) steps.SwapElements(i, 2 * i);
  steps.DeleteSubrange((steps.size() + 1) / 2, steps.size() / 2);
}

void Sample(v1::Stretch& stretch) {
  const v1::Step& last = stretch.last();
  if (stretch.lines() % stretch.stride() == 0) *stretch.add_samples() = last;
  if (stretch.samples_size() > limits::kSamples) {
    Halve(*stretch.mutable_samples());
    stretch.set_stride(2 * stretch.stride());
  }
  Steps& recent = *stretch.mutable_recent();
  if (!last.has_seconds() ||
      (!recent.empty() && last.seconds() < recent.rbegin()->seconds() + kRecentApartSeconds)) {
    return;
  }
  // Reusing the oldest spares an allocation.
  if (recent.size() < limits::kRecentSamples)
    recent.Add();
  else
    std::rotate(recent.pointer_begin(), recent.pointer_begin() + 1, recent.pointer_end());
  *recent.rbegin() = last;
}

}  // namespace

Move MoveOf(const v1::Stretch& stretch, const WorkLine& line) {
  const v1::Step& last = stretch.last();
  const bool earlier_epoch = line.epoch && last.has_epoch() && *line.epoch < last.epoch();
  if (line.step) {
    if (BeginsEpoch(last, line)) return Move::kAdvances;
    if (*line.step < last.number() || (earlier_epoch && !line.fractional_epoch))
      return Move::kFallsBack;
    return *line.step > last.number() ? Move::kAdvances : Move::kStays;
  }
  if (earlier_epoch) return Move::kFallsBack;
  // With no step to go by, each loss is one.
  return line.loss || line.epoch > last.epoch() ? Move::kAdvances : Move::kStays;
}

bool Advance(const WorkLine& line, std::optional<double> clock, std::optional<double> waited,
             v1::Stretch& stretch) {
  const bool first = stretch.lines() == 0;
  const std::uint64_t made = first ? 0 : StepsMade(stretch, line);
  const std::optional<double> passed = first ? std::nullopt : SecondsPassed(stretch, line, clock);
  v1::Step& last = *stretch.mutable_last();
  // A stated time leaves out evaluations and checkpoints, so it shows the pace best.
  std::optional<double> seconds = passed ? passed : waited;
  if (line.step_seconds) seconds = *line.step_seconds * static_cast<double>(made);
  if (seconds || (first && (clock || line.elapsed)))
    last.set_seconds(last.seconds() + seconds.value_or(0));
  if (line.step_seconds) stretch.set_seconds_per_step(*line.step_seconds);

  last.set_done(last.done() + made);
  if (line.step) last.set_number(*line.step);
  if (line.epoch) last.set_epoch(*line.epoch);
  if (line.loss && line.shows_loss) last.set_loss(*line.loss);
  if (line.total) stretch.set_total(*line.total);
  if (line.total_epochs) stretch.set_total_epochs(*line.total_epochs);
  if (clock) stretch.set_clock(*clock);
  if (line.elapsed) stretch.set_elapsed(*line.elapsed);
  if (first) {
    *stretch.mutable_first() = last;
    stretch.set_stride(1);
  }
  Sample(stretch);
  stretch.set_lines(stretch.lines() + 1);
  return passed > 0;
}

void CloseStretch(v1::Stretch& stretch) {
  stretch.set_closed(true);
  stretch.clear_clock();
}

void CloseStretches(v1::Work& work) {
  std::ranges::for_each(*work.mutable_stretches(), CloseStretch);
}

bool MakeRoomForStretch(v1::Work& work) {
  auto& stretches = *work.mutable_stretches();
  // Only the latest few of those that are over keep all their samples.
  constexpr int kLatestFew = 4;
  for (int i = 0; i + kLatestFew < stretches.size(); ++i) {
    v1::Stretch& old = stretches[i];
    if (old.closed()) old.clear_recent();
    while (old.closed() && old.samples_size() > kSamplesOnceClosed) Halve(*old.mutable_samples());
  }
  if (stretches.size() < limits::kStretches) return true;
  const auto worth = [](const v1::Stretch& it) {
    return std::tuple(!it.closed(), it.lines() > 1 && !it.bare(), it.steps_before());
  };
  const auto least = std::ranges::min_element(stretches.begin() + 1, stretches.end(), {}, worth);
  if (!least->closed() && !least->bare() &&
      least->steps_before() + kFewSteps > work.tally().steps())
    return false;
  stretches.erase(least);
  return true;
}

v1::Work SplitWork(std::uint64_t line, const v1::WorkTally& tally, v1::Work& work) {
  v1::Work next;
  *next.mutable_tally() = Between(tally, work.tally());
  *work.mutable_tally() = tally;
  work.set_ended(true);
  auto& stretches = *work.mutable_stretches();
  // All before that line were closed there, so the later ones are the last.
  auto later = stretches.end();
  const auto is_later = [&](const v1::Stretch& it) {
    return !it.closed() || (it.first_seen().line() >= line && it.steps_before() > tally.steps());
  };
  while (later != stretches.begin() && is_later(*std::prev(later))) --later;
  for (auto stretch = later; stretch != stretches.end(); ++stretch) {
    stretch->set_steps_before(stretch->steps_before() -
                              std::min(stretch->steps_before(), tally.steps()));
    *next.add_stretches() = std::move(*stretch);
  }
  stretches.erase(later, stretches.end());

  auto& beats = *work.mutable_beats();
  const auto new_beats =
      std::ranges::find_if(beats, [&](const v1::Sighting& it) { return it.line() >= line; });
  next.mutable_beats()->Assign(new_beats, beats.end());
  beats.erase(new_beats, beats.end());
  if (!next.beats().empty()) *next.mutable_began() = next.beats(0);
  return next;
}

}  // namespace firstfault
