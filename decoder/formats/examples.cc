#include "decoder/formats/examples.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "base/text.h"
#include "decoder/formats/classify.h"
#include "decoder/formats/step_line.h"
#include "decoder/lines/split_line.h"

namespace firstfault {
namespace {

absl::Status CheckTaken(const PatternRow& row, const PatternRow* taker, std::string_view example) {
  if (taker == &row) return absl::OkStatus();
  const std::string reason =
      taker == nullptr ? "looks like source code or a quotation, so it would be passed over"
                       : fmt::format("is taken by {}, in {}", taker->name, taker->place);
  return absl::InvalidArgumentError(
      fmt::format("{}: {}: its example {}: {}", row.place, row.name, reason, example));
}

// Rules never see what launchers and loggers put before a line.
absl::Status CheckWithoutPrefixes(const Grammar& grammar, const Rule& rule,
                                  const std::string& example) {
  const SplitLine split(grammar.prefixes, example);
  const std::string_view text = Trim(split.pieces().back().text);
  if (rule.pattern.In(text)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("{}: {}: its pattern must match what is left without the line's prefixes: {}",
                  rule.place, rule.name, text));
}

std::map<std::string, double> ValuesOf(const WorkLine& line) {
  std::map<std::string, double> values;
  if (line.kind != WorkLine::Kind::kStep) return values;
  const auto note = [&](const char* name, auto value) {
    if (value) values[name] = *value;
  };
  note("step", line.step);
  note("total", line.total);
  note("epoch", line.epoch);
  note("loss", line.loss);
  note("gradient_norm", line.gradient_norm);
  note("step_seconds", line.step_seconds);
  return values;
}

}  // namespace

absl::Status CheckExamples(const Grammar& grammar, bool builtin_too) {
  const auto wanted = std::views::filter([&](auto& row) { return builtin_too || row.of_site; });
  absl::Status status = grammar.secrets.Check();
  for (const Rule& rule : grammar.rules.rules | wanted) {
    for (const std::string& example : rule.examples) {
      if (rule.of_site) status.Update(CheckWithoutPrefixes(grammar, rule, example));
      const std::optional<Classified> line = Classify(grammar, Trim(example));
      status.Update(CheckTaken(rule, line ? line->rule : nullptr, example));
    }
  }
  for (const Milestone& milestone : grammar.rules.milestones | wanted) {
    for (const std::string& example : milestone.examples) {
      const WorkLine line = ReadWorkLine(grammar, grammar.MarksIn(example), example);
      status.Update(CheckTaken(milestone, line.milestone, example));
    }
  }
  for (const StepExample& example : grammar.rules.step_examples | wanted) {
    const WorkLine line = ReadWorkLine(grammar, grammar.MarksIn(example.text), example.text);
    // As text, since NaN equals nothing.
    const std::string read = fmt::format("{}", ValuesOf(line));
    if (read == fmt::format("{}", example.values)) continue;
    status.Update(absl::InvalidArgumentError(
        fmt::format("{}: that line is read as {}", example.place, read)));
  }
  return status;
}

}  // namespace firstfault
