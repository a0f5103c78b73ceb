#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "decoder/formats/grammar.h"

namespace firstfault {

// What one line says about the job's work. It points into the line.
struct WorkLine {
  enum class Kind : std::uint8_t {
    kOrdinary,
    kStep,
    // Evaluation, serving, or a bar that is not the training's.
    kOtherWork,
    // `milestone` says what it is.
    kMilestone,
  };

  bool is_bar() const { return milestone != nullptr && milestone->means == Milestone::Means::kBar; }

  Kind kind = Kind::kOrdinary;
  const Milestone* milestone = nullptr;
  // Tells a writer's counters apart.
  std::string counter;
  // A bar with no title and no loss.
  bool bare = false;
  // It has a number besides its counters.
  bool has_metric = false;

  std::optional<std::uint32_t> step;
  std::optional<std::uint32_t> total;
  std::optional<double> epoch;
  // It is given as 0.52, and so rises with the steps.
  bool fractional_epoch = false;
  std::optional<std::uint32_t> total_epochs;
  std::optional<double> loss;
  // An unknown word stands before it, so it may be one that the training does not use.
  bool qualified_loss = false;
  // False if the value is not to be kept.
  bool shows_loss = true;
  std::optional<double> gradient_norm;
  std::optional<double> step_seconds;
  // How long a bar has run.
  std::optional<double> elapsed;
  // A checkpoint's.
  std::optional<std::string_view> path;
};

// Takes a line with no prefixes, and its marks.
WorkLine ReadWorkLine(const Grammar& grammar, const Marks& marks, std::string_view text);

// The first time of day near the start of a line, in seconds.
std::optional<double> ClockIn(std::string_view line);

}  // namespace firstfault
