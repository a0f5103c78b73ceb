#include "decoder/formats/examples.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "decoder/formats/classify.h"
#include "decoder/formats/step_line.h"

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

absl::Status CheckExamples(const Grammar& grammar) {
  absl::Status status = grammar.secrets.Check();
  for (const Rule& rule : grammar.rules.rules) {
    for (const std::string& example : rule.examples) {
      const std::optional<Classified> line = Classify(grammar, Trim(example));
      status.Update(CheckTaken(rule, line ? line->rule : nullptr, example));
    }
  }
  for (const Milestone& milestone : grammar.rules.milestones) {
    for (const std::string& example : milestone.examples) {
      const WorkLine line = ReadWorkLine(grammar, grammar.MarksIn(example), example);
      status.Update(CheckTaken(milestone, line.milestone, example));
    }
  }
  for (const StepExample& example : grammar.rules.step_examples) {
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
