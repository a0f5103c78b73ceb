#include "report/cause/failure_names.h"

#include <fmt/core.h>

#include "absl/strings/ascii.h"
#include "model/common_site.h"
#include "model/evidence.h"
#include "model/signals.h"
#include "report/words/wording.h"

namespace firstfault {
namespace {

// A scheduler's closing summary goes by the names of its live lines.
std::string RuleNameOf(const v1::Evidence& evidence) {
  constexpr std::string_view kSummary = "summary-";
  return evidence.row().substr(evidence.row().starts_with(kSummary) ? kSummary.size() : 0);
}

std::string WhatFailed(const v1::Evidence& failure) {
  const int code = failure.exit_code();
  const bool varies = failure.kind() == v1::Cause::EXCEPTION || failure.kind() == v1::Cause::SIGNAL;
  if (code >= 0 && (!varies || failure.signature().empty() || IsWorkerExit(failure)))
    return RuleNameOf(failure);
  if (failure.signature() != std::to_string(code)) return failure.signature();
  return code < 0 ? fmt::format("signal {}", -code) : fmt::format("exit status {}", code);
}

}  // namespace

std::string ReasonOf(const v1::Evidence& failure) {
  if (failure.kind() == v1::Cause::DEVICE_ASSERT) return kAssertReason;
  if (const Signal* signal = FindSignal(-failure.exit_code()))
    return absl::AsciiStrToLower(std::string(signal->name));
  return failure.has_exit_code() ? "bad-exit" : RuleNameOf(failure);
}

std::string SignatureOf(const v1::Finding& site) {
  return CommonSiteText(site.file(), site.line(), site.condition());
}

std::string SignatureOf(const v1::Evidence& failure) {
  const std::string what = WhatFailed(failure);
  const std::string place = PlaceOf(failure);
  return place.empty() ? what : fmt::format("{} at {}", what.substr(0, what.find(':')), place);
}

// A traceback shows where a GPU's fault was noticed, which is not where it arose.
std::string PlaceOf(const v1::Evidence& failure) {
  return failure.has_frame() && !IsGpuFailure(failure) ? FrameName(failure.frame()) : "";
}

}  // namespace firstfault
