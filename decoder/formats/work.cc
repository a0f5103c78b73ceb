#include "decoder/formats/work.h"

#include <algorithm>

#include "base/text.h"
#include "decoder/formats/clean_line.h"
#include "decoder/formats/pattern.h"

namespace firstfault {
namespace {

// Leaves out the one word that has digits.
bool HasActivityWord(std::string_view line) {
  Prefilter::Hit hit = ActivityFilter().Find(line, 0);
  while (hit.literal != nullptr && IsDigit(hit.literal->text[0]))
    hit = ActivityFilter().Find(line, hit.position + 1);
  return hit.literal != nullptr;
}

bool IsStart(std::string_view line) {
  static const Pattern kStart(
      R"(Setting OMP_NUM_THREADS|will restart worker group|NCCL version \d[\d.]*\+|Loading checkpoint shards|)"
      R"(wandb: Tracking run|GPU available: |Setting ds_accelerator|(?i:initializing (?:torch )?distributed)|)"
      R"(\b(?:Start(?:ing)?|STARTING|Running|RUNNING|Launching|Resuming|Restarting|start(?:ing)?|resuming|restarting):? (?:a |the |new |next )?)"
      R"((?i:train|run\b|job\b|experiment|trial|benchmark|from|fold|seed|config))");
  return kStart.In(line);
}

bool IsStep(std::string_view line) {
  static const Pattern kStep(
      R"((?i:(?:\b|_)(?:step|iter|iteration|epoch|batch)s?['"]?[ :=#\[(]+\d|accuracy['"]?[ :=]+\d)|)"
      R"((?i:loss)\w*['"]?[ :=]+-?\d|(?i:throughput)\W+\d|)"
      R"(\d ?(?:it/s|s/it|tokens/s)|(?:Decode|Prefill) batch)");
  return kStep.In(line);
}

bool HasOk(std::string_view line) { return Contains(line, " OK"); }

bool IsWork(const Shaped& line) {
  return line.Passes<IsStep>() || (line.Passes<HasOk>() && Contains(line, "\" 200 OK"));
}

bool MayBeActive(std::string_view raw) {
  std::string room;
  const std::string_view clean = CleanLine(raw, room);
  // A progress bar's updates are judged one by one, and a request by its digits.
  return clean.find('\r') != kNowhere || HasOk(clean) || ActivityOf(clean) != Activity::kNone;
}

}  // namespace

bool IsIdle(const Shaped& raw) { return !raw.Passes<MayBeActive>(); }

const Prefilter& ActivityFilter() {
  static const Prefilter filter([] {
    std::vector<Literal> literals;
    for (const char* word : {"step",          "iter",
                             "epoch",         "loss",
                             "batch",         "it/s",
                             "s/it",          "ns/s",
                             "200 OK",        "accuracy",
                             "throughput",    "start",
                             "running",       "launching",
                             "resuming",      "OMP_NUM_THREADS",
                             "NCCL version",  "checkpoint shards",
                             "Tracking run",  "initializing",
                             "GPU available", "ds_accelerator"}) {
      literals.push_back({.text = word, .ignore_case = true, .kind = Literal::kActivity});
    }
    return literals;
  }());
  return filter;
}

bool MayShowActivity(const Shaped& line) {
  return line.Passes<HasActivityWord>() || (line.Passes<HasOk>() && Contains(line, "200 OK"));
}

Activity ActivityOf(const Shaped& text) {
  if (!MayShowActivity(text)) return Activity::kNone;
  if (text.Passes<IsStart>()) return Activity::kStart;
  return IsWork(text) ? Activity::kWork : Activity::kNone;
}

bool ShowsWork(std::string_view lines) {
  for (Prefilter::Hit hit = ActivityFilter().Find(lines, 0); hit.literal != nullptr;
       hit = ActivityFilter().Find(lines, 0)) {
    const std::size_t start = LineStart(lines, 0, hit.position);
    const std::size_t end = std::min(lines.find('\n', hit.position), lines.size());
    if (IsWork(lines.substr(start, end - start))) return true;
    lines.remove_prefix(end);
  }
  return false;
}

std::optional<std::uint64_t> StepOf(std::string_view text) {
  static const Pattern kStep(R"((?i:(?:\b|_)(?:step|iter|iteration))['"]?[ :=#\[(]+(?P<step>\d+))");
  // "step 0.52 s", "time per step: 812", "ms/iter 40".
  static const Pattern kTiming(
      R"((?i:(?:per |/)(?:step|iter)|(?:step|iter)[ :=]+\d+(?:\.\d| ?m?s\b)))");
  const Shaped shaped(text);
  if (!kStep.InAgain(shaped)) return std::nullopt;
  std::string without_timings(text);
  if (kTiming.InAgain(shaped)) RE2::GlobalReplace(&without_timings, kTiming.regex(), "");
  const auto match = kStep.FindAgain(without_timings);
  return match ? match->Number("step") : std::nullopt;
}

}  // namespace firstfault
