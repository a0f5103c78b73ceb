#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "report/cause/clue.h"

namespace firstfault {

// Who waits for whom, by the flight recorder's dumps.
struct RecordedWaits {
  // The ranks that are in one call.
  struct Wait {
    std::vector<const Clue*> waiters;
    // The ranks that have a dump and have not made that call.
    std::vector<std::uint32_t> for_ranks;
    std::vector<std::uint32_t> without_dump;

    const v1::Evidence::Collective& call() const { return waiters[0]->evidence->collective(); }
    std::vector<std::uint32_t> ranks() const;
  };

  explicit RecordedWaits(const Clues& clues);

  // Those that are waited for, and wait for nobody.
  std::vector<std::uint32_t> Idle() const;
  // Follows the ranks that the first wait is for to their own waits, and so on. Gives the circle
  // that this runs into, or else the one wait at which it ends. Requires that none is idle.
  std::vector<const Wait*> Follow() const;

  std::vector<Wait> waits;
  // An index into `waits`.
  std::map<std::uint32_t, std::size_t> wait_of_rank;
  // A line from the dump of each rank.
  std::map<std::uint32_t, const Clue*> dump_of_rank;
};

}  // namespace firstfault
