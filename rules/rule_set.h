#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "rules/builtin.h"
#include "rules/rule.h"

namespace firstfault {

// The rows of some files, in their order.
struct RuleSet {
  // An error names the file, the line and the reason.
  static absl::StatusOr<RuleSet> Load(std::span<const RulesFile> files);

  // Compiles the patterns, and tries each on its examples.
  absl::Status Check(bool builtin_too = true) const;

  std::vector<Rule> rules;
  std::vector<Milestone> milestones;
  // By name, in lower case and with a space between words.
  std::map<std::string, FieldKind> fields;
  std::vector<StepExample> step_examples;
  std::vector<SecretShape> secrets;
};

}  // namespace firstfault
