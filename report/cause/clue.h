#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "report/attempts/process.h"

namespace firstfault {

// One piece of evidence, with the process that it is about. A process's asserts are one clue.
struct Clue {
  const Process* process;
  const v1::Evidence* evidence;
  const v1::Sighting* seen;
  // The evidence's own, until the other clues show better.
  v1::Evidence::Role role;

  v1::Cause::Kind kind() const { return evidence->kind(); }
  bool logged() const { return evidence->severity() == v1::Evidence::LOGGED; }
  bool IsOfKernel() const;
  // Empty if unknown.
  std::string_view host() const;
  bool ExplainedBy(v1::Cause::Kind deeper) const;
};
using Clues = std::vector<Clue>;

// "node02" from "node02.example.org". An address stays whole.
std::string_view FirstLabel(std::string_view host);

bool IsAssertLine(const Clue& clue);
inline bool IsRanked(const Clue* clue) { return clue->process->identity.rank.has_value(); }

// Earliest first, as far as that can be told. Includes what was survived.
Clues CluesOf(std::span<const Process> processes);

// False if the order cannot be told.
bool KnownBefore(const Clue& a, const Clue& b);
// False only if the logs show that they are on different hosts, or far apart in time.
bool MayCoincide(const Clue& a, const Clue& b);

}  // namespace firstfault
