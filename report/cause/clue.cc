#include "report/cause/clue.h"

#include <csignal>

#include "model/evidence.h"
#include "model/reasons.h"
#include "model/signals.h"
#include "report/words/order.h"

namespace firstfault {
namespace {

using v1::Evidence;

const Evidence& AssertEvidence() {
  static const Evidence evidence = [] {
    Evidence made;
    made.set_role(Evidence::FAILURE);
    made.set_kind(v1::Cause::DEVICE_ASSERT);
    made.set_error(v1::DEVICE_ASSERT);
    return made;
  }();
  return evidence;
}

// An exit by a signal shows what that signal does, unless it is how launchers clear up.
Evidence::Role RoleOf(const Evidence& evidence) {
  if (evidence.only_explains()) return Evidence::DETAIL;
  if (evidence.role() != Evidence::EXIT || evidence.exit_code() >= 0) return evidence.role();
  const Signal* signal = FindSignal(-evidence.exit_code());
  if (signal == nullptr) return Evidence::EXIT;
  const bool clears_up = signal->number == SIGKILL || signal->role == Evidence::STOP;
  return clears_up && !evidence.blamed() ? Evidence::DETAIL : signal->role;
}

}  // namespace

std::string_view FirstLabel(std::string_view host) {
  const bool address = !host.empty() && host.find_first_not_of("0123456789.") == host.npos;
  return address ? host : host.substr(0, host.find('.'));
}

bool Clue::IsOfKernel() const {
  return evidence->impersonal() && (evidence->has_gpu() || evidence->has_kernel_time() ||
                                    (evidence->has_pid() && !evidence->has_exit_code()));
}

std::string_view Clue::host() const {
  // Any host may print what a scheduler or a launcher says, but a kernel speaks of its own.
  const bool own = !evidence->impersonal() || IsOfKernel();
  const std::string_view host = evidence->has_host() ? evidence->host()
                                : own                ? process->identity.host
                                                     : std::string_view();
  return host == "localhost" ? "" : host;
}

bool Clue::ExplainedBy(v1::Cause::Kind deeper) const { return MayBeExplainedBy(*evidence, deeper); }

bool IsAssertLine(const Clue& clue) { return clue.evidence == &AssertEvidence(); }

Clues CluesOf(std::span<const Process> processes) {
  Clues clues;
  for (const Process& process : processes) {
    if (!process.asserts.empty())
      clues.push_back({&process, &AssertEvidence(), &process.asserts[0].seen(), Evidence::FAILURE});
    const auto add = [&](const Evidence& evidence) {
      clues.push_back({&process, &evidence, &evidence.seen(), RoleOf(evidence)});
    };
    for (const Evidence* error : process.errors) {
      if (IsTorn(*error) || error == process.promoted.get()) add(*error);
    }
    for (const v1::Observation* part : process.observations) {
      for (const Evidence& evidence : part->evidence()) {
        if (!IsTorn(evidence) && !IsWorkerExit(evidence)) add(evidence);
      }
    }
    if (process.exit != nullptr) add(*process.exit);
  }
  SortEarliestFirst(clues, [](const Clue& clue) -> auto& { return *clue.seen; });
  return clues;
}

bool KnownBefore(const Clue& a, const Clue& b) {
  const auto log_of = [](const Clue& clue) {
    return clue.process->observations.empty() ? nullptr : &clue.process->observations[0]->readers();
  };
  const auto* readers = log_of(a);
  const auto* others = log_of(b);
  // Two hosts can each have a log at the same path.
  const bool other_hosts = readers != nullptr && others != nullptr && !readers->empty() &&
                           !others->empty() && (*readers)[0] != (*others)[0];
  if (a.seen->path() == b.seen->path() && !other_hosts) return a.seen->line() < b.seen->line();
  const std::optional<absl::Time> first = PreciseTime(*a.seen);
  const std::optional<absl::Time> second = PreciseTime(*b.seen);
  return first && second && *second - *first >= kClearLead;
}

bool MayCoincide(const Clue& a, const Clue& b) {
  if (!a.host().empty() && !b.host().empty() && FirstLabel(a.host()) != FirstLabel(b.host()))
    return false;
  const std::optional<absl::Time> first = PreciseTime(*a.seen);
  const std::optional<absl::Time> second = PreciseTime(*b.seen);
  return !first || !second || absl::AbsDuration(*second - *first) <= kSameIncident;
}

}  // namespace firstfault
