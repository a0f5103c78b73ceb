#include "rules/rule_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "absl/strings/str_join.h"
#include "model/concerns.h"
#include "model/link.h"
#include "rules/table_reader.h"

namespace firstfault {
namespace {

using v1::Cause;
using v1::Evidence;
using Names = std::vector<std::string>;

// A Protobuf enum's names from its value 1 on, so that a choice's place is its value less one.
template <class Enum>
Names NamesAfterFirst(const std::string& (*name_of)(Enum), Enum last) {
  Names names;
  for (int value = 1; value <= last; ++value) names.push_back(name_of(static_cast<Enum>(value)));
  return names;
}

template <class Enum>
Enum ChooseOne(TableReader& row, std::string_view key, const Names& names, int first, Enum usual) {
  const std::vector<int> chosen = row.Choices(key, names);
  if (chosen.size() > 1) row.Refuse(key, "must be one text, and not a list");
  return chosen.empty() ? usual : static_cast<Enum>(chosen[0] + first);
}

void ReadPattern(TableReader& row, PatternRow& into) {
  for (const char* key : {"name", "pattern", "example"}) row.Require(key);
  into.name = row.Text("name");
  into.place = row.place();
  into.of_site = row.of_site();
  if (into.name.empty()) row.Refuse("name", "is empty");
  into.alternatives = row.Texts("pattern");
  into.pattern = Pattern("(?:" + absl::StrJoin(into.alternatives, ")|(?:") + ")");
  into.examples = row.Texts("example");
}

void ReadFacts(TableReader& row, Evidence& facts) {
  static const Names kKinds = NamesAfterFirst(Cause::Kind_Name<Cause::Kind>, Cause::Kind_MAX);
  static const Names kActions =
      NamesAfterFirst(Cause::Action_Name<Cause::Action>, Cause::Action_MAX);
  static const Names kRoles =
      NamesAfterFirst(Evidence::Role_Name<Evidence::Role>, Evidence::DETAIL);
  static const Names kErrors =
      NamesAfterFirst(v1::ErrorKind_Name<v1::ErrorKind>, v1::ErrorKind_MAX);
  static const Names kSeverities = {"FATAL", "UNCAUGHT", "LOGGED"};

  if (!row.Has("concern") && !row.Has("exception")) row.Require("kind");
  facts.set_role(ChooseOne(row, "role", kRoles, 1, Evidence::FAILURE));
  facts.set_kind(ChooseOne(row, "kind", kKinds, 1, Cause::KIND_UNSPECIFIED));
  facts.set_action(ChooseOne(row, "action", kActions, 1, Cause::ACTION_UNSPECIFIED));
  facts.set_severity(ChooseOne(row, "severity", kSeverities, 0, Evidence::UNCAUGHT));
  if (row.Has("error"))
    facts.set_error(ChooseOne(row, "error", kErrors, 1, v1::ERROR_KIND_UNSPECIFIED));
  for (const int kind : row.Choices("explained_by", kKinds))
    facts.add_explained_by(static_cast<Cause::Kind>(kind + 1));
  facts.set_advice(row.Text("advice"));
  facts.set_because(row.Text("because"));
  if (!row.Has("concern")) return;
  facts.set_concern(row.Text("concern"));
  facts.set_role(Evidence::DETAIL);
  if (!IsConcernKind(facts.concern())) row.Refuse("concern", "is no kind of concern");
}

// What `exception = true` stands for.
void MakeException(Rule& rule) {
  rule.facts.set_kind(Cause::EXCEPTION);
  rule.facts.set_severity(Evidence::LOGGED);
  rule.facts.add_explained_by(Cause::GPU_OUT_OF_MEMORY);
  rule.facts.add_explained_by(Cause::HOST_OUT_OF_MEMORY);
  rule.traits |= Rule::kVaries;
  if (rule.says.empty()) rule.says = "raised $text";
}

void ReadLink(TableReader& row, Evidence& facts) {
  const std::string url = row.Text("url");
  if (!row.Has("url")) return;
  if (!IsWebLink(url))
    row.Refuse("url", "must be an http or https link, of up to 1000 bytes and with no spaces");
  facts.set_url(url);
}

// For a site's rule that has no `says`. An exit's status makes a sentence by itself.
std::string UsualSentence(const Rule& rule) {
  if (rule.facts.role() == Evidence::EXIT || rule.facts.role() == Evidence::DETAIL)
    return rule.facts.has_concern() ? "$text" : "";
  return rule.is(Rule::kImpersonal) ? "$text" : "failed: $text";
}

void ReadRule(TableReader& row, RuleSet& set) {
  // In the order of Rule::Trait's bits.
  static const Names kTraits = {"ends-launch",   "ends-step", "blames",         "impersonal",
                                "varies",        "latest",    "asserts-follow", "wraps",
                                "frames-follow", "kernel",    "only-explains",  "own",
                                "ends-job"};
  Rule& rule = set.rules.emplace_back();
  ReadPattern(row, rule);
  rule.facts.set_row(rule.name);
  if (row.Flag("harmless")) return;
  ReadFacts(row, rule.facts);
  for (const int trait : row.Choices("traits", kTraits)) rule.traits |= 1U << trait;
  rule.says = row.Text("says");
  if (row.Flag("exception")) MakeException(rule);
  if (rule.of_site && rule.says.empty()) rule.says = UsualSentence(rule);
  ReadLink(row, rule.facts);
  rule.facts.set_blamed(rule.is(Rule::kBlames));
  rule.facts.set_impersonal(rule.is(Rule::kImpersonal));
  rule.facts.set_only_explains(rule.is(Rule::kOnlyExplains));
}

void ReadMilestone(TableReader& row, RuleSet& set) {
  static const Names kMeanings = {"START",     "FINISH", "SAVING",     "SAVED",
                                  "NOT_SAVED", "BAR",    "OTHER_WORK", "NOTHING"};
  Milestone& milestone = set.milestones.emplace_back();
  ReadPattern(row, milestone);
  row.Require("means");
  milestone.means = ChooseOne(row, "means", kMeanings, 0, Milestone::Means::kNothing);
}

void ReadField(TableReader& row, RuleSet& set) {
  static const Names kMeanings = {
      "GLOBAL_STEP", "STEP",          "BATCH",        "EPOCH",
      "LOSS",        "GRADIENT_NORM", "STEP_SECONDS", "STEP_MILLISECONDS",
      "NAN_STEPS",   "OTHER",         "TRAINING",     "EVALUATION"};
  row.Require("means");
  row.Require("names");
  const FieldKind field = ChooseOne(row, "means", kMeanings, 0, FieldKind::kOther);
  for (const std::string& name : row.Texts("names")) {
    if (name.empty() || name.find_first_not_of("abcdefghijklmnopqrstuvwxyz ") != std::string::npos)
      row.Refuse("names", "must be words in lower case, with spaces between them");
    set.fields.emplace(name, field);
  }
}

void ReadStepExample(TableReader& row, RuleSet& set) {
  row.Require("text");
  StepExample& example = set.step_examples.emplace_back(row.place(), row.Text("text"));
  example.of_site = row.of_site();
  for (const char* key : {"step", "total", "epoch", "loss", "gradient_norm", "step_seconds"}) {
    if (const std::optional<double> value = row.Number(key)) example.values[key] = *value;
  }
}

void ReadSecret(TableReader& row, RuleSet& set) {
  SecretShape& shape = set.secrets.emplace_back();
  ReadPattern(row, shape);
  shape.readable = row.Texts("readable");
}

void ReadRulesFile(const RulesFile& file, RuleSet& set) {
  using Read = void (*)(TableReader&, RuleSet&);
  static const std::map<std::string_view, Read> kRows = {{"rule", ReadRule},
                                                         {"milestone", ReadMilestone},
                                                         {"field", ReadField},
                                                         {"step_line", ReadStepExample},
                                                         {"secret", ReadSecret}};
  const toml::table whole = toml::parse(file.text);
  for (const auto& [key, rows] : whole) {
    const auto read = kRows.find(key.str());
    if (read == kRows.end() || !rows.is_array_of_tables()) {
      TableReader(file, whole)
          .Refuse(key.str(),
                  "must stand under [[rule]], [[milestone]], [[field]], [[step_line]] "
                  "or [[secret]]");
    }
    for (const toml::node& table : *rows.as_array()) {
      TableReader row(file, *table.as_table());
      read->second(row, set);
      row.Finish();
    }
  }
}

absl::Status Refusal(const PatternRow& row, std::string_view reason) {
  return absl::InvalidArgumentError(fmt::format("{}: {}: {}", row.place, row.name, reason));
}

absl::Status CheckPattern(const PatternRow& row) {
  for (const std::string& alternative : row.alternatives) {
    if (const std::string error = Pattern(alternative).error(); !error.empty())
      return Refusal(row, "its pattern cannot be used: " + error);
  }
  if (!row.pattern.error().empty())
    return Refusal(row, "its pattern cannot be used: " + row.pattern.error());
  if (row.pattern.In("")) return Refusal(row, "its pattern matches an empty line");
  for (const std::string& example : row.examples) {
    if (!row.pattern.In(example))
      return Refusal(row, "its pattern does not match its example: " + example);
  }
  return absl::OkStatus();
}

bool HasGroup(const PatternRow& row, std::string_view name) {
  return std::ranges::count(row.pattern.names(), name, &Pattern::Name::text) > 0;
}

absl::Status CheckRule(const Rule& rule, std::span<const Rule> all_rules) {
  // Any other name, such as $HOME, may be plain text.
  static const Pattern kVariable(R"(\$(?P<name>[a-z]\w*))");
  if (absl::Status status = CheckPattern(rule); !status.ok()) return status;
  const std::string words = rule.says + " " + rule.facts.advice();
  std::string_view says = words;
  while (const auto variable = kVariable.Find(says)) {
    const std::string_view name = *variable->Text("name");
    if (name != "text" && !HasGroup(rule, name))
      return Refusal(rule, fmt::format("it says ${}, but its pattern has no such group", name));
    says = {variable->whole().end(), says.end()};
  }
  const auto twin = std::ranges::find_if(
      all_rules, [&](const Rule& it) { return &it != &rule && it.name == rule.name; });
  return twin == all_rules.end() ? absl::OkStatus()
                                 : Refusal(rule, "that name is also used in " + twin->place);
}

}  // namespace

absl::StatusOr<RuleSet> RuleSet::Load(std::span<const RulesFile> files) {
  RuleSet set;
  for (const RulesFile& file : files) {
    try {
      ReadRulesFile(file, set);
    } catch (const toml::parse_error& error) {
      return absl::InvalidArgumentError(fmt::format(
          "{}, line {}: {}", file.name, error.source().begin.line, error.description()));
    } catch (const BadRules& error) {
      return absl::InvalidArgumentError(error.what());
    }
  }
  return set;
}

absl::Status RuleSet::Check(bool builtin_too) const {
  const auto wanted =
      std::views::filter([&](const PatternRow& row) { return builtin_too || row.of_site; });
  absl::Status status;
  for (const Rule& rule : rules | wanted) status.Update(CheckRule(rule, rules));
  for (const Milestone& milestone : milestones | wanted) status.Update(CheckPattern(milestone));
  for (const SecretShape& shape : secrets | wanted) {
    status.Update(CheckPattern(shape));
    if (status.ok() && !HasGroup(shape, "secret"))
      return Refusal(shape, "its pattern needs a group such as (?P<secret>\\S+)");
  }
  return status;
}

}  // namespace firstfault
