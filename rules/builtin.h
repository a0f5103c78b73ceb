#pragma once

#include <span>
#include <string_view>

namespace firstfault {

struct RulesFile {
  std::string_view name;
  std::string_view text;
  // It came with --rules.
  bool of_site = false;
};

// The files of rules/builtin, in the order in which they are tried.
std::span<const RulesFile> BuiltinRules();

}  // namespace firstfault
