#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/run/run_results.h"

namespace firstfault {

// Finds what to say about a wrapped job's concerns, as each arises and ends.
class ConcernTeller {
 public:
  // Returns the sentences to say now.
  std::vector<std::string> Step(absl::Time now, RunResults& results);
  absl::Time due() const { return due_; }

 private:
  absl::Time due_ = absl::InfiniteFuture();
  absl::Time not_before_ = absl::InfinitePast();
  // By kind: how many ranks it named.
  std::map<std::string, int> told_;
};

}  // namespace firstfault
