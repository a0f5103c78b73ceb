#include "report/cause/culprits.h"

#include "absl/container/flat_hash_set.h"
#include "model/evidence.h"

namespace firstfault {
namespace {

using v1::Cause;
using v1::Evidence;

bool SameFailure(const Clue& a, const Clue& b) {
  if (a.kind() != b.kind()) return false;
  const bool varies = a.kind() == Cause::EXCEPTION || a.kind() == Cause::SIGNAL;
  return !varies || a.evidence->signature() == b.evidence->signature();
}

// Where the failure's own lines name no rank, a launcher's summary may. That holds only if every
// line of unknown rank shows this one failure, since the summary does not say who printed which.
Culprits NamedByLauncher(const Clue& failure, const Clues& clues) {
  Culprits named;
  for (const Clue& clue : clues) {
    const bool own_word =
        clue.role == Evidence::FAILURE || clue.evidence->role() == Evidence::VICTIM;
    if (own_word && !IsRanked(&clue) && !clue.evidence->impersonal() && !clue.logged() &&
        !SameFailure(clue, failure)) {
      return {};
    }
    // Python exits with 1 or 2, and C++ aborts.
    const bool ended_itself = clue.role == Evidence::EXIT || clue.role == Evidence::AFTERMATH;
    if (IsWorkerExit(*clue.evidence) && IsRanked(&clue) && ended_itself &&
        clue.process->observations.empty() && !KnownBefore(clue, failure) &&
        (clue.evidence->exit_code() > 0 || IsGpuFailure(*failure.evidence)) &&
        MayCoincide(clue, failure)) {
      named.push_back(&clue);
    }
  }
  return named;
}

}  // namespace

Culprits CulpritsOf(const Choice& choice, const Clues& clues) {
  const Clue& failure = choice.clue;
  // A rank that only saw the network fail is not its cause.
  if (failure.role != Evidence::FAILURE || failure.kind() == Cause::NETWORK) return {};
  Culprits culprits;
  absl::flat_hash_set<const Process*> counted;
  for (const Clue& clue : clues) {
    if (clue.role != Evidence::FAILURE || clue.evidence->impersonal()) continue;
    // A host's or a scheduler's line is about the processes whose failure it explains.
    const bool explained = failure.evidence->impersonal() && clue.ExplainedBy(failure.kind()) &&
                           clue.kind() == Cause::SIGNAL && MayCoincide(clue, failure);
    const bool elsewhere = choice.reason && !MayCoincide(clue, *choice.reason);
    if ((SameFailure(clue, failure) || explained) && !elsewhere &&
        counted.insert(clue.process).second)
      culprits.push_back(&clue);
  }
  if (!failure.evidence->impersonal() && std::ranges::none_of(culprits, IsRanked)) {
    const Culprits named = NamedByLauncher(failure, clues);
    culprits.insert(culprits.end(), named.begin(), named.end());
  }
  return culprits;
}

}  // namespace firstfault
