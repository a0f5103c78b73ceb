#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "rules/pattern.h"
#include "rules/rule.h"

namespace firstfault {

// Stands for the script of `python -m`. An exception that got that far was surely not caught, and
// Python prints it before what stdout still holds.
inline constexpr std::uint64_t kModuleRunner = 1;

// A line, as its rule reads it.
struct Classified {
  // `match` is null if the line is known to be the rule's by other means.
  Classified(const Rule& rule_in, std::string_view text, const Pattern::Match* match);

  bool is(Rule::Trait trait) const { return rule->is(trait); }
  // A negative code is a signal. Rewrites the evidence's sentence.
  void SetExitCode(int code);

  const Rule* rule;
  v1::Evidence evidence;
  // The global rank that the line is about.
  std::optional<std::uint32_t> rank;
  std::optional<std::uint32_t> world_size;
  // For an exception that a script's top level raised: a hash of that script's path.
  std::uint64_t script = 0;
};

}  // namespace firstfault
