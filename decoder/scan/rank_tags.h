#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"

namespace firstfault {

// Some logs have a rank's tag on every line. This remembers how those lines began, so that only the
// first of each needs splitting.
class RankTags {
 public:
  // Whether an earlier line had the same prefixes up to its last tag, and so this one can name no
  // new rank. If not, it is taken to be seen now.
  bool SeenBefore(std::string_view line);
  void Clear() { *this = {}; }

 private:
  absl::flat_hash_set<std::string> heads_;
  std::string head_;
  // How many different tags of PyTorch's have stood alone at the start of a line.
  int leading_ranks_ = 0;
};

// The text without the seconds of its first clock, which differ from line to line.
void AppendWithoutSeconds(std::string_view text, std::string& into);

}  // namespace firstfault
