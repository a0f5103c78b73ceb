#pragma once

#include <optional>
#include <string>
#include <vector>

#include "firstfault/v1/report.pb.h"
#include "report/cause/clue.h"

namespace firstfault {

// Who waits for whom.
struct Hang {
  // Those that were waited for, or that called another collective. Empty if nothing proves it.
  std::vector<std::uint32_t> ranks;
  bool mismatch = false;
  // Empty if the clues give nothing more than the first timeout does.
  std::string summary;
  std::vector<const Clue*> proof;
  // The number of the collective in which the first rank timed out.
  std::optional<std::uint64_t> number;
  std::vector<v1::Group> waits;
  std::vector<v1::Group> stacks;
};

Hang ExplainHang(const Clues& clues, std::optional<std::uint32_t> world_size);

}  // namespace firstfault
