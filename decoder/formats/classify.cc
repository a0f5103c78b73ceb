#include "decoder/formats/classify.h"

#include <algorithm>

#include "base/text.h"
#include "decoder/formats/gpu_memory.h"
#include "model/evidence.h"
#include "model/reasons.h"

namespace firstfault {
namespace {

// Tracebacks, compilers and diffs quote the very strings that we look for.
bool IsSourceCode(std::string_view text) {
  static const Pattern kCode(
      R"(^\s*(?:(?:if|elif|assert|raise|return|case|throw|printf|#define)[ (].*["']|case \w+:|)"
      R"([\w.]*(?:assert|raises|match)\w*\(|.*(?i:if you (?:see|get|hit))|// |# |\d+ \| |[\w./-]+(?:\(\d+\)|:\d+:\d+): (?:error|warning|note)))");
  return kCode.In(text);
}

bool IsLastWord(std::string_view text) {
  return text.starts_with("what():") || Contains(text, "terminated with exception");
}

// Whether `head` opens a quotation and does not close it.
bool EndsInQuotation(std::string_view head) {
  static const Pattern kOpen(
      R"re((?:[^"']|\b'|"(?:[^"\\]|\\.)*"|\B'(?:[^'\\]|\\.)*')*(?:"(?:[^"\\]|\\.)*|\B'(?:[^'\\]|\\.)*)$)re");
  return head.find_first_of("\"'") != kNowhere && kOpen.Starts(head);
}

bool SpeaksOfError(std::string_view head) {
  static const Pattern kError(R"((?i:error|exception|fail|fatal|critical|traceback|what\(\)))");
  return kError.In(head);
}

// The line's own words may say better than its rule whether the process went on.
void Weigh(std::string_view text, std::string_view head, v1::Evidence& evidence) {
  if (evidence.severity() < v1::Evidence::LOGGED && EndsInQuotation(head) && !SpeaksOfError(head)) {
    // It may be the job's own error or anyone's, so it alerts no one.
    evidence.set_severity(v1::Evidence::LOGGED);
    evidence.clear_error();
  }
  if (evidence.severity() != v1::Evidence::LOGGED) return;
  if (IsLastWord(text)) {
    evidence.set_severity(v1::Evidence::UNCAUGHT);
  } else if (IsWarning(text)) {
    evidence.set_severity(v1::Evidence::IGNORED);
  }
}

}  // namespace

bool IsWarning(std::string_view text) {
  static const Pattern kWarning(R"(^\[?W(?:\d{3,4})? |^.{0,60}\b(?:WARNING|\w*Warning:|DEBUG)\W)");
  return kWarning.In(text);
}

bool LeadsIntoSample(std::string_view head) {
  static const Pattern kLabel(
      R"((?i)(?:^|[^a-z/])(?:prompt|question|instruction|completion|answer|user|assistant|)"
      R"(generated(?: text)?|ground.truth)s?(?: ?#?\d+)?['"]?(?::|\]|=['"]))");
  static const Pattern kLabelOfQuotation(
      R"((?i)(?:^|[^a-z/])(?:sample|example|response|content|text|input|output|target|title|)"
      R"(prediction|decoded)s?(?: ?#?\d+)?['"]?(?::|\]|=) *\[?['"])");
  const auto before_any_error = [&](const Pattern& label) {
    const auto match = label.Find(head);
    return match && !SpeaksOfError({head.begin(), match->whole().begin()});
  };
  return !head.empty() && (before_any_error(kLabel) ||
                           (EndsInQuotation(head) && before_any_error(kLabelOfQuotation)));
}

Classified FromExit(const Grammar& grammar, const v1::WorkerExit& exit, std::string_view text) {
  Classified line = FromRule(grammar, kWorkerExitRow, text);
  line.SetExitCode(exit.exit_code() % 256);
  line.evidence.set_blamed(exit.blamed());
  line.evidence.set_local_rank(exit.local_rank());
  if (exit.has_host()) line.evidence.set_host(exit.host());
  return line;
}

std::optional<Classified> Classify(const Grammar& grammar, const Marks& marks,
                                   std::string_view text, bool ends_traceback) {
  for (const Rule* rule : marks.rules) {
    const auto match = rule->pattern.Find(text);
    if (!match || (rule->name == kGpuHeldRow && !IsMostlyHeldByOthers(text))) continue;
    const std::string_view head(text.begin(),
                                ends_traceback ? text.begin() : match->whole().begin());
    if (!ends_traceback && (IsSourceCode(text) || LeadsIntoSample(head))) return std::nullopt;
    std::optional<Classified> line(std::in_place, *rule, text, &*match);
    Weigh(text, head, line->evidence);
    return line;
  }
  if (ends_traceback) return FromRule(grammar, kExceptionRow, text);
  return std::nullopt;
}

}  // namespace firstfault
