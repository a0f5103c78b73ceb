#include "decoder/formats/grammar.h"

#include <algorithm>

#include "base/text.h"
#include "decoder/formats/examples.h"
#include "decoder/formats/traceback.h"
#include "decoder/lines/envelope.h"

namespace firstfault {
namespace {

std::vector<std::string> RecordOpenings() {
  std::vector<std::string> patterns = {kPartialCriRecord};
  for (const char* text : {kTracebackStart, kAssertionReportStart, kSummaryStart, kRootCause})
    patterns.push_back(RE2::QuoteMeta(text));
  for (const Herald& herald : Heralds()) patterns.push_back(RE2::QuoteMeta(herald.text));
  return patterns;
}

// A step's line names a counter or a loss, so it holds the last word of one of those names.
std::vector<std::string> WordsOfSteps(const std::map<std::string, FieldKind>& fields) {
  std::vector<std::string> names;
  for (const auto& [name, field] : fields) {
    if (field <= FieldKind::kLoss) names.push_back(name);
  }
  std::vector<std::string> words;
  for (const std::string& name : names) {
    const auto is_part = [&](const std::string& it) { return it != name && Contains(name, it); };
    if (std::ranges::none_of(names, is_part)) words.push_back(name.substr(name.rfind(' ') + 1));
  }
  return words;
}

std::vector<RulesFile> FilesOf(const GrammarOptions& options) {
  std::vector<RulesFile> files;
  files.reserve(options.site_rules.size() + BuiltinRules().size());
  for (const auto& [path, text] : options.site_rules) files.push_back({path, text, true});
  files.insert(files.end(), BuiltinRules().begin(), BuiltinRules().end());
  return files;
}

}  // namespace

std::vector<PatternIndex::Entry> Grammar::NumberPatterns() {
  std::vector<PatternIndex::Entry> entries;
  const auto add = [&](const std::vector<std::string>& patterns, std::uint8_t kind) {
    for (const std::string& pattern : patterns)
      entries.push_back({pattern, static_cast<std::uint32_t>(kinds_.size())});
    kinds_.push_back(kind);
  };
  for (const Rule& rule : rules.rules) add(rule.alternatives, Marks::kEvidence);
  for (const Milestone& milestone : rules.milestones) add(milestone.alternatives, Marks::kWork);
  add(WordsOfSteps(rules.fields), Marks::kWork);
  add(RecordOpenings(), Marks::kEvidence);
  add(dialects.signs(), Marks::kAssert);
  add({RE2::QuoteMeta(kRankTag)}, Marks::kRank);
  docker_id_ = kinds_.size();
  add({RE2::QuoteMeta(kAfterDockerText)}, Marks::kEvidence);
  return entries;
}

absl::StatusOr<std::shared_ptr<const Grammar>> Grammar::Create(
    const GrammarOptions& options, std::span<const std::string_view> compiled) {
  auto grammar = std::make_shared<Grammar>();
  absl::Status status;
  const auto take = [&](auto made, auto& into) {
    status = made.status();
    if (made.ok()) into = *std::move(made);
    return status.ok();
  };
  if (!take(RuleSet::Load(FilesOf(options)), grammar->rules)) return status;
  // The build has checked the built-in rules, and a site's may take their lines.
  const bool builtin_too = compiled.empty();
  status = grammar->rules.Check(builtin_too);
  if (!status.ok() || !take(Dialects::Create(options.dialects), grammar->dialects) ||
      !take(Prefixes::Create(options.line_prefixes), grammar->prefixes) ||
      !take(PatternIndex::Create(grammar->NumberPatterns(), compiled), grammar->index) ||
      !take(Secrets::Create(std::move(grammar->rules.secrets), compiled), grammar->secrets)) {
    return status;
  }
  grammar->fields = FieldNames(grammar->rules.fields);
  grammar->capture_context = !options.no_context;
  if (builtin_too || !options.site_rules.empty()) status = CheckExamples(*grammar, builtin_too);
  if (!status.ok()) return status;
  return grammar;
}

unsigned Grammar::KindAt(std::uint32_t id, std::string_view text, std::size_t end) const {
  const bool whole_record =
      id == docker_id_ && text.substr(0, end - kAfterDockerText.size()).ends_with("\\n");
  return whole_record ? 0 : kinds_[id];
}

Marks Grammar::MarksOf(const PatternIndex::Ids& ids) const {
  Marks marks;
  const std::size_t rule_count = rules.rules.size();
  for (const std::uint32_t id : ids) {
    marks.kinds |= kinds_[id];
    if (id < rule_count) {
      marks.rules.push_back(&rules.rules[id]);
    } else if (id - rule_count < rules.milestones.size()) {
      marks.milestones.push_back(&rules.milestones[id - rule_count]);
    }
  }
  return marks;
}

Marks Grammar::MarksIn(std::string_view text) const {
  PatternIndex::Ids ids = index.CandidatesIn(text);
  if (!ids.empty() && ids.back() == docker_id_ &&
      KindAt(docker_id_, text, text.rfind(kAfterDockerText) + kAfterDockerText.size()) == 0) {
    ids.pop_back();
  }
  return MarksOf(ids);
}

const Rule& Grammar::RuleNamed(std::string_view name) const {
  return *std::ranges::find(rules.rules, name, &Rule::name);
}

}  // namespace firstfault
