#include "report/compose/next_step.h"

#include "absl/strings/str_join.h"

namespace firstfault {
namespace {

using v1::Cause;

std::string AdviceOnAssert(const v1::JobReport& report) {
  if (report.failures().empty() || !report.failures(0).has_finding()) {
    return "no whole assert line is in these logs: look in that process's own stderr, or rerun "
           "with CUDA_LAUNCH_BLOCKING=1 to see the call; most often an index or label is out of "
           "range";
  }
  const v1::Finding& finding = report.failures(0).finding();
  std::string advice = finding.has_advice()
                           ? finding.advice()
                           : "find which input breaks the check at " + SiteName(finding);
  if (finding.has_launch() || finding.has_probe()) return advice;
  return advice + (finding.has_token() ? "; CUDA_LAUNCH_BLOCKING=1 shows the call"
                                       : "; firstfault run --probe shows the value and the call, "
                                         "and CUDA_LAUNCH_BLOCKING=1 the call alone");
}

std::string UsualAdvice(const v1::JobReport& report) {
  switch (report.cause().kind()) {
    case Cause::DEVICE_ASSERT:
      return AdviceOnAssert(report);
    case Cause::GPU_FAULT:
      return "firstfault run --name-kernel names the kernel, and compute-sanitizer its line; if it "
             "recurs on one host only, check that host's kernel log for Xid errors";
    case Cause::GPU_HARDWARE:
      return "drain that host, and have its GPU checked";
    case Cause::GPU_OUT_OF_MEMORY:
      return "use a smaller batch, sequence or model shard, and check that nothing else is on that "
             "GPU";
    case Cause::HOST_OUT_OF_MEMORY:
      return "ask for more host memory, or hold less in it: fewer loader workers, smaller caches";
    case Cause::NETWORK:
      return "look for a host that went down without a word, then at the links between hosts";
    case Cause::HANG:
      return "look for a rank that printed nothing; under firstfault run --probe, each rank says "
             "where it is stuck";
    default:
      return report.cause().has_doubt() ? "look in each process's own output" : "";
  }
}

std::string Prospect(const Cause& cause, bool will_recur) {
  switch (cause.action()) {
    case Cause::FIX:
      return will_recur ? "a retry will fail the same way" : "a retry is unlikely to help";
    case Cause::RETRY:
      return "a retry may work";
    case Cause::RETRY_ELSEWHERE:
      return cause.hosts().empty() ? "retry on other hosts"
                                   : "retry without " + absl::StrJoin(cause.hosts(), ", ");
    default:
      return "someone stopped it on purpose";
  }
}

}  // namespace

std::string NextStep(const AttemptVerdict& verdict, const v1::JobReport& report) {
  std::string advice = verdict.advice.empty() ? UsualAdvice(report) : verdict.advice;
  if (!report.silent_ranks().empty() && report.cause().action() == Cause::RETRY &&
      report.cause().hosts().empty() && !verdict.thin) {
    advice =
        "look at the silent ranks: their hosts may be down, or they may be stuck outside the "
        "collective";
  }
  // With no reason known, there is no telling what a retry will do.
  if (verdict.thin && report.cause().action() == Cause::FIX && !verdict.will_recur) return advice;
  return advice + (advice.empty() ? "" : "; ") + Prospect(report.cause(), verdict.will_recur);
}

}  // namespace firstfault
