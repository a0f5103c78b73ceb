#include "report/progress/stretches.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <tuple>

namespace firstfault {
namespace {

// How surely a stretch is the training's. Each is surer than those before it.
enum class Standing : std::uint8_t {
  kNone,
  // A bar with no title, at which its file ends.
  kUnfinishedBar,
  kEpochs,
  // A bar with no title, while another file has losses with no step.
  kBarBesideLosses,
  kSteps,
  kStepsWithLoss,
};

// An agent's episodes and an inner loop count steps too, but again and again, and with no loss.
bool KeepsFallingBack(const v1::Stretch& stretch, const v1::Work& work) {
  constexpr int kOften = 4;
  return !stretch.has_elapsed() &&
         std::ranges::count_if(work.stretches(), [&](const v1::Stretch& it) {
           return it.closed() && it.counter() == stretch.counter();
         }) >= kOften;
}

Standing StandingOf(const v1::Stretch& stretch, const v1::Work& work, bool trainer_losses) {
  const v1::Step& last = stretch.last();
  if (stretch.bare()) {
    if (trainer_losses) return Standing::kBarBesideLosses;
    const bool unfinished = last.number() < stretch.total() && last.number() > 0 &&
                            stretch.steps_before() == work.tally().steps();
    return unfinished ? Standing::kUnfinishedBar : Standing::kNone;
  }
  if (stretch.lines() < 2 && !last.has_loss() && !stretch.has_total()) return Standing::kNone;
  const bool hidden_loss = !last.has_loss() && stretch.has_last_finite_step();
  if (last.has_number() && (HasLoss(stretch) || hidden_loss)) return Standing::kStepsWithLoss;
  if (last.has_number())
    return KeepsFallingBack(stretch, work) ? Standing::kNone : Standing::kSteps;
  return last.has_epoch() ? Standing::kEpochs : Standing::kNone;
}

bool GoesOnFrom(const v1::Stretch& earlier, const v1::Stretch& later) {
  return earlier.last().has_number() && earlier.last().number() < later.first().number();
}

}  // namespace

Training FindTraining(Works works) {
  Training training;
  for (const v1::Observation* part : works) {
    for (const v1::Stretch& it : part->work().stretches()) {
      if (it.last().has_loss() && !it.last().has_number()) training.losses = &it;
    }
  }
  const bool trainer_losses =
      training.losses != nullptr && training.losses->last().has_epoch() &&
      std::trunc(training.losses->first().epoch()) != training.losses->first().epoch();

  const v1::Observation* best_part = nullptr;
  const v1::Stretch* best = nullptr;
  Standing best_standing = Standing::kNone;
  for (const v1::Observation* part : works) {
    for (const v1::Stretch& it : part->work().stretches()) {
      const Standing standing = StandingOf(it, part->work(), trainer_losses);
      if (standing == Standing::kNone || standing < best_standing) continue;
      // The bars of evaluations come later than the training's, but have not run as long.
      const auto lateness = [&](const v1::Stretch& stretch, const v1::Observation* in) {
        return std::tuple(stretch.bare() ? stretch.elapsed() : 0,
                          in->stream().run().restart_in_log(),
                          part == best_part ? stretch.steps_before() : 0, stretch.last().epoch(),
                          stretch.last().number());
      };
      if (standing == best_standing && lateness(it, part) <= lateness(*best, best_part)) continue;
      std::tie(best, best_part, best_standing) = std::tuple(&it, part, standing);
    }
  }
  if (best == nullptr) return training;

  bool reached = false;
  for (const v1::Stretch& it : best_part->work().stretches() | std::views::reverse) {
    reached |= &it == best;
    if (!reached || it.counter() != best->counter() || it.writer() != best->writer() ||
        it.speaker() != best->speaker()) {
      continue;
    }
    if (&it != best && !GoesOnFrom(it, *training.stretches.front())) break;
    training.stretches.insert(training.stretches.begin(), &it);
  }
  if (best->last().has_loss()) training.losses = nullptr;
  return training;
}

}  // namespace firstfault
