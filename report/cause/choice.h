#pragma once

#include <optional>
#include <string>

#include "report/cause/clue.h"

namespace firstfault {

// The clue that an attempt died of.
struct Choice {
  Clue clue;
  // A host's or a scheduler's line that says why `clue` happened, and so decides the kind.
  std::optional<Clue> reason;
  // Something else shows that the process or the job ended.
  bool borne_out = false;
  // Only aftermath was seen.
  bool thin = false;
  std::string doubt;

  const Clue& deepest() const { return reason ? *reason : clue; }
};

// Removes what was survived from `clues`, gives aftermath that role, and chooses among the rest.
std::optional<Choice> Choose(Clues& clues);

}  // namespace firstfault
