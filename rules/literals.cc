#include "rules/literals.h"

#include <re2/filtered_re2.h>

#include <algorithm>
#include <numeric>

#include "rules/pattern.h"

namespace firstfault {
namespace {

std::vector<std::string> LiteralsOfAtLeast(int bytes, const std::string& pattern) {
  re2::FilteredRE2 filter(bytes);
  int id = 0;
  if (filter.Add(pattern, Pattern::Options(), &id) != RE2::NoError) return {};
  std::vector<std::string> atoms;
  filter.Compile(&atoms);
  const auto may_match_with = [&](const std::vector<int>& present) {
    std::vector<int> matching;
    filter.AllPotentials(present, &matching);
    return !matching.empty();
  };
  if (may_match_with({})) return {};

  // An atom is not needed if the pattern cannot match with it and those dropped before it.
  std::vector<int> shortest_first(atoms.size());
  std::iota(shortest_first.begin(), shortest_first.end(), 0);
  std::ranges::sort(shortest_first, {},
                    [&](int i) { return std::pair(atoms[i].size(), atoms[i]); });
  std::vector<int> dropped;
  std::vector<std::string> needed;
  for (const int atom : shortest_first) {
    dropped.push_back(atom);
    if (!may_match_with(dropped)) continue;
    dropped.pop_back();
    needed.push_back(atoms[atom]);
  }
  return needed;
}

}  // namespace

std::vector<std::string> RequiredLiterals(const std::string& pattern) {
  for (int bytes = 4; bytes > 0; --bytes) {
    if (auto literals = LiteralsOfAtLeast(bytes, pattern); !literals.empty()) return literals;
  }
  return {};
}

}  // namespace firstfault
