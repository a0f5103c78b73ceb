#include "cli/rules/rules_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <iostream>

#include "agent/read/reader.h"
#include "base/printable.h"
#include "base/text.h"
#include "decoder/formats/classify.h"
#include "model/cause.h"

namespace firstfault {
namespace {

// Only a failure, a victim's line or a stop can decide what to do next.
std::string EffectOf(const Rule& rule) {
  const v1::Evidence& facts = rule.facts;
  if (rule.harmless()) return "harmless";
  if (facts.has_concern()) return "concern " + facts.concern();
  const bool decides = facts.role() <= v1::Evidence::STOP;
  return fmt::format("{:<18} {}", v1::Cause::Kind_Name(facts.kind()),
                     decides ? v1::Cause::Action_Name(ActionFor(facts.kind(), facts))
                             : "(" + v1::Evidence::Role_Name(facts.role()) + ")");
}

// A pattern that is too wide hides what the built-in rules know.
void PrintTakenLines(const Grammar& grammar) {
  for (const Rule& rule : grammar.rules.rules) {
    for (const std::string& example : rule.examples) {
      const std::optional<Classified> line = Classify(grammar, Trim(example));
      if (!line || line->rule == &rule) continue;
      std::cout << Printable(fmt::format("{} takes a line from the built-in rule {}: {}",
                                         line->rule->name, rule.name, example))
                << '\n';
    }
  }
}

absl::Status ListRules(const LogFlags& flags) {
  const absl::StatusOr<Reader> reader = Reader::Create(flags, "");
  if (!reader.ok()) return reader.status();
  const std::vector<Rule>& rules = reader->grammar->rules.rules;
  for (const Rule& rule : rules) {
    std::cout << Printable(fmt::format("{:<28} {:<35} {}", rule.name, EffectOf(rule),
                                       rule.of_site ? rule.place : "built in"))
              << '\n';
  }
  std::cout << '\n';
  PrintTakenLines(*reader->grammar);
  std::cout << fmt::format("{} rules, {} of them yours; each matches its examples\n", rules.size(),
                           std::ranges::count_if(rules, &Rule::of_site));
  return absl::OkStatus();
}

}  // namespace

void AddRulesCommand(Command& program) {
  auto flags = std::make_shared<LogFlags>();
  Command& rules =
      program.Subcommand("rules", "List the rules in their order, and check their examples");
  AddRulesFlag(rules, flags.get());
  rules.Example("firstfault rules --rules site.toml", "check your own rules");
  rules.Action([flags] { return ListRules(*flags); });
}

}  // namespace firstfault
