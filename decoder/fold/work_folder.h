#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "decoder/fold/sections.h"
#include "decoder/fold/stretches.h"
#include "decoder/formats/step_line.h"

namespace firstfault {

// Folds the lines that show a job's work into its section's stretches, checkpoints and tally.
class WorkFolder {
 public:
  WorkFolder(Ledger& ledger, Sections& sections) : ledger_(ledger), sections_(sections) {}

  // `text` is the line's own, and `clock` its time of day.
  void Add(const Origin& origin, WorkLine line, std::string_view text, std::optional<double> clock);
  void AddStart();

 private:
  void AddStep(const Origin& origin, WorkLine& line, std::string_view text,
               std::optional<double> clock);
  bool IsAnotherCommandsBar(const WorkLine& line) const;
  void AddMilestone(const WorkLine& line);
  void AddSave(const WorkLine& line);
  v1::Stretch* BarFor(const Origin& origin, const WorkLine& line);
  // The stretch that the line advances or begins. Null if there is no room for another.
  v1::Stretch* StretchFor(const Origin& origin, const WorkLine& line, Move& move);
  void InheritEpoch(const Origin& origin, WorkLine& line) const;
  void Count(const v1::Stretch& stretch, bool prompt);
  void NoteLoss(const Origin& origin, const WorkLine& line, std::string_view text,
                v1::Stretch& stretch);
  void Beat(const v1::Sighting& seen);
  bool IsOf(const Origin& origin, const v1::Stretch& stretch) const;

  Ledger& ledger_;
  Sections& sections_;
  // Of the line being added.
  std::string writer_;
  v1::Sighting seen_;
};

}  // namespace firstfault
