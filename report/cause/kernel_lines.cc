#include "report/cause/kernel_lines.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "base/text.h"
#include "model/evidence.h"
#include "model/own_evidence.h"
#include "model/reasons.h"
#include "model/values.h"
#include "report/thresholds.h"

namespace firstfault {
namespace {

using v1::Cause;
using v1::Evidence;
using HostLabels = std::set<std::string_view>;

// An agent has found for itself which job its own kernel's lines befell.
bool IsPrintedKernelLine(const Clue& clue) {
  const auto& parts = clue.process->observations;
  return clue.IsOfKernel() && !parts.empty() &&
         !parts[0]->stream().log().starts_with(kAgentsKernelLog);
}

// Negative for a line that is dated after `now`, and zero for one with no date.
absl::Duration AgeOfLine(const Evidence& line, absl::Time now) {
  const v1::Sighting& seen = LastSighting(line);
  if (seen.has_printed_at()) return now - ToTime(seen.printed_at());
  const absl::TimeZone utc = absl::UTCTimeZone();
  const absl::CivilSecond date =
      absl::ToCivilSecond(absl::FromUnixSeconds(line.kernel_time()), utc);
  if (date.year() != kYearOfSyslog) return absl::ZeroDuration();
  absl::Duration nearest = absl::InfiniteDuration();
  for (const int years_back : {-1, 0, 1}) {
    const absl::CivilSecond then(absl::ToCivilYear(now, utc).year() - years_back, date.month(),
                                 date.day(), date.hour(), date.minute(), date.second());
    const absl::Duration age = now - absl::FromCivil(then, utc);
    if (absl::AbsDuration(age) < absl::AbsDuration(nearest)) nearest = age;
  }
  return nearest;
}

// The latest date on the job's own lines.
std::optional<absl::Time> LastOwnDate(std::span<const v1::Observation* const> works,
                                      const Clues& clues) {
  std::optional<absl::Time> last;
  const auto note = [&](const v1::Sighting& seen) {
    if (seen.has_printed_at()) last = std::max(last, std::optional(ToTime(seen.printed_at())));
  };
  for (const v1::Observation* part : works) {
    for (const v1::Stretch& stretch : part->work().stretches()) note(stretch.last_seen());
  }
  for (const Clue& clue : clues) {
    if (!clue.IsOfKernel()) note(*clue.seen);
  }
  return last;
}

void DropOldLines(std::span<const v1::Observation* const> works, Clues& clues) {
  const absl::Duration limit = kAnyTimeZone + kLooseWindow;
  const std::optional<absl::Time> last_own = LastOwnDate(works, clues);
  std::erase_if(clues, [&](const Clue& clue) {
    if (!IsPrintedKernelLine(clue)) return false;
    const v1::Sighting& seen = LastSighting(*clue.evidence);
    // A date that was still to come when the line was read is last year's.
    if (seen.has_read_at())
      return absl::AbsDuration(AgeOfLine(*clue.evidence, ToTime(seen.read_at()))) > limit;
    return last_own && AgeOfLine(*clue.evidence, *last_own) > limit;
  });
}

// A saved kernel's log holds older jobs' faults too.
void DropOldBursts(Clues& clues) {
  std::map<std::string_view, std::int64_t> latest;
  const auto saved = [](const Clue& clue) {
    return clue.evidence->has_kernel_time() && !clue.seen->has_read_at();
  };
  for (const Clue& clue : clues) {
    if (saved(clue))
      latest[clue.host()] = std::max(latest[clue.host()], clue.evidence->kernel_time());
  }
  std::erase_if(clues, [&](const Clue& clue) {
    return saved(clue) && latest[clue.host()] - clue.evidence->kernel_time() > kKernelBurstSeconds;
  });
}

// Those of the job's agents, its logs' paths and its other lines. A line of no host is its own too.
HostLabels KnownHosts(const Clues& clues) {
  HostLabels hosts = {""};
  for (const Clue& clue : clues) {
    if (!IsPrintedKernelLine(clue)) hosts.insert(FirstLabel(clue.host()));
    for (const v1::Observation* part : clue.process->observations) {
      for (const std::string& reader : part->readers()) hosts.insert(FirstLabel(reader));
      const std::string& writer = part->writer().host();
      if (!Contains(part->stream().prefix(), writer)) hosts.insert(FirstLabel(writer));
    }
  }
  return hosts;
}

// Whether `clue` is what a job prints that meets the fault of the kernel's line.
bool IsEffectOf(const Clue& line, const Clue& clue) {
  if (clue.IsOfKernel() || IsSurvived(*clue.evidence)) return false;
  if (clue.role == Evidence::VICTIM) return !clue.evidence->impersonal();
  // A lack of memory could be behind any exception, so none is a sign of one.
  if (line.kind() == Cause::HOST_OUT_OF_MEMORY && IsRaised(*clue.evidence)) return false;
  return (clue.kind() == line.kind() || clue.ExplainedBy(line.kind())) && MayCoincide(clue, line);
}

// The job ended, or failed, by its own lines too.
bool HasOwnEnd(const Clues& clues) {
  return std::ranges::any_of(clues, [](const Clue& clue) {
    return !clue.IsOfKernel() && !IsSurvived(*clue.evidence) &&
           (clue.role != Evidence::DETAIL || clue.evidence->has_exit_code());
  });
}

// Another host's line counts if the job felt its fault, and no second such host had a like one.
void DropOtherHosts(Clues& clues) {
  if (!HasOwnEnd(clues)) return;
  const HostLabels known = KnownHosts(clues);
  const auto is_foreign = [&](const Clue& it) { return !known.contains(FirstLabel(it.host())); };
  const auto fault_of = [](const Clue& it) { return std::pair(it.kind(), it.evidence->action()); };
  std::map<std::pair<Cause::Kind, Cause::Action>, HostLabels> hosts_by_fault;
  for (const Clue& clue : clues) {
    if (is_foreign(clue)) hosts_by_fault[fault_of(clue)].insert(FirstLabel(clue.host()));
  }
  const Clues all = clues;
  std::erase_if(clues, [&](const Clue& line) {
    return is_foreign(line) &&
           (hosts_by_fault[fault_of(line)].size() > 1 ||
            std::ranges::none_of(all, [&](const Clue& it) { return IsEffectOf(line, it); }));
  });
}

}  // namespace

void DropStrayKernelLines(std::span<const v1::Observation* const> works, Clues& clues) {
  if (std::ranges::none_of(clues, &Clue::IsOfKernel)) return;
  DropOldLines(works, clues);
  DropOldBursts(clues);
  DropOtherHosts(clues);
}

void DoubtUnknownHost(const Choice& choice, const Clues& clues, Cause& cause) {
  const Clue& line = choice.deepest();
  if (!IsPrintedKernelLine(line) || line.evidence->before().steps() == 0 || HasOwnEnd(clues) ||
      KnownHosts(clues).contains(FirstLabel(line.host())))
    return;
  cause.clear_hosts();
  cause.set_confirmed(false);
  cause.set_doubt(fmt::format("nothing else shows that the job failed, or ran on {}", line.host()));
}

}  // namespace firstfault
