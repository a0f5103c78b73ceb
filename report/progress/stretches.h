#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "firstfault/v1/model.pb.h"

namespace firstfault {

using Works = std::span<const v1::Observation* const>;

// The stretches that stand for an attempt's training. They point into its works.
struct Training {
  // Null if no log has steps.
  const v1::Stretch* last() const { return stretches.empty() ? nullptr : stretches.back(); }

  // One counter's, earliest first, each going on from the one before.
  std::vector<const v1::Stretch*> stretches;
  // Where the steps' own lines have no loss: the latest lines that have one and no step.
  const v1::Stretch* losses = nullptr;
};

// A log may count many things. This prefers steps that have a loss, then the latest.
Training FindTraining(Works works);

// A pipeline's earlier stages have no loss, and print -1 or the like in its place.
inline bool HasLoss(const v1::Stretch& stretch) {
  const double loss = stretch.last().loss();
  return stretch.last().has_loss() &&
         !(loss < 0 && loss == std::trunc(loss) && loss == stretch.first().loss());
}

// Whether its number starts again in each epoch.
inline bool CountsWithinEpochs(const v1::Stretch& stretch) {
  return stretch.first().number() + stretch.last().done() != stretch.last().number();
}

// The seconds that a step took between two of a stretch's. 0 if that is not known.
inline double PaceBetween(const v1::Step& from, const v1::Step& to) {
  if (!to.has_seconds() || to.done() <= from.done()) return 0;
  return (to.seconds() - from.seconds()) / static_cast<double>(to.done() - from.done());
}

}  // namespace firstfault
