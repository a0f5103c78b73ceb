#include "report/cause/reason.h"

#include "model/cause.h"
#include "model/reasons.h"
#include "report/cause/failure_names.h"

namespace firstfault {
namespace {

using v1::Cause;

struct UsualBecause {
  Cause::Action action;
  // Unspecified for any kind.
  Cause::Kind kind;
  const char* text;
};

// The first that fits.
constexpr UsualBecause kUsualBecause[] = {
    {Cause::FIX, Cause::DEVICE_ASSERT, "the same input breaks the same check"},
    {Cause::FIX, Cause::GPU_FAULT, "such a fault is nearly always a kernel's bug or its bad input"},
    {Cause::FIX, Cause::GPU_OUT_OF_MEMORY, "the same model and batch need the same memory"},
    {Cause::FIX, Cause::HOST_OUT_OF_MEMORY, "the same job needs the same memory"},
    {Cause::FIX, Cause::EXCEPTION, "the program raised it, and nothing shows a passing fault"},
    {Cause::FIX, Cause::KIND_UNSPECIFIED, "it comes from the program, its data or its settings"},
    {Cause::RETRY, Cause::NETWORK, "links and servers mostly fail for a moment"},
    {Cause::RETRY, Cause::HANG, "nothing shows that the hang comes from the program"},
    {Cause::RETRY, Cause::SIGNAL, "nothing shows that the signal will come again"},
    {Cause::RETRY, Cause::SCHEDULER, "the scheduler ended the job, and the program did not fail"},
    {Cause::RETRY, Cause::KIND_UNSPECIFIED, "such faults usually pass"},
    {Cause::RETRY_ELSEWHERE, Cause::KIND_UNSPECIFIED, "the fault is the host's, and not the job's"},
    {Cause::NONE, Cause::KIND_UNSPECIFIED, "someone stopped it on purpose"},
};

const char* UsualBecauseOf(const Cause& cause) {
  for (const auto& [action, kind, text] : kUsualBecause) {
    if (action == cause.action() && (kind == cause.kind() || kind == Cause::KIND_UNSPECIFIED))
      return text;
  }
  return "";
}

}  // namespace

void AddReason(const Choice& choice, const Clues& clues, AttemptVerdict& verdict) {
  const Clue& deepest = choice.deepest();
  const v1::Evidence& evidence = *deepest.evidence;
  Cause& cause = *verdict.cause;
  cause.set_reason(ReasonOf(evidence));
  cause.set_action(ActionFor(deepest.kind(), evidence));
  cause.set_because(evidence.because().empty() ? UsualBecauseOf(cause) : evidence.because());
  verdict.advice = evidence.advice();
  // A lost peer says less than the fabric's own line beside it.
  for (const Clue& clue : clues) {
    if (verdict.advice.empty() && deepest.kind() == Cause::NETWORK &&
        clue.kind() == Cause::NETWORK && clue.role == v1::Evidence::VICTIM)
      verdict.advice = clue.evidence->advice();
  }
  if (evidence.has_frame())
    verdict.frame =
        evidence.traceback().empty() ? evidence.frame() : *evidence.traceback().rbegin();
  verdict.thin = choice.thin;
  const bool stated = evidence.action() != Cause::ACTION_UNSPECIFIED;
  // What else fills a GPU may be gone next time.
  const bool reasoned = !evidence.because().empty() && deepest.kind() != Cause::GPU_OUT_OF_MEMORY;
  verdict.will_recur = stated || reasoned || deepest.kind() == Cause::DEVICE_ASSERT;
  const auto aborted = [](const Clue& clue) { return clue.evidence->row() == kStepAbortedRow; };
  if (evidence.row() == kStepCancelRow && std::ranges::any_of(clues, aborted)) {
    verdict.Overrule(Cause::NONE, "Slurm was told to end the step, and nothing had failed",
                     "sacct says who cancelled it");
  }
  if (!choice.thin || stated || cause.action() != Cause::FIX) return;
  if (verdict.working) cause.set_action(Cause::RETRY);
  cause.set_because(verdict.working ? "the job had been at work, and no reason is stated"
                                    : "the job failed before it had got going");
}

}  // namespace firstfault
