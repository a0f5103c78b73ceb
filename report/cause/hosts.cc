#include "report/cause/hosts.h"

#include <fmt/core.h>

#include <numeric>
#include <set>

#include "model/cause.h"
#include "model/reasons.h"
#include "rules/pattern.h"

namespace firstfault {
namespace {

using v1::Cause;
using v1::Evidence;
using HostNames = std::set<std::string_view>;

constexpr std::size_t kMostListed = 256;

// Appends a host for each number of "02-03,07".
bool AppendRanges(std::string_view stem, std::string_view ranges, std::string_view tail,
                  std::vector<std::string>& hosts) {
  static const Pattern kRange(R"((?P<first>\d{1,9})(?:-(?P<last>\d{1,9}))?(?:,|$))");
  while (!ranges.empty()) {
    const auto range = kRange.AtStart(ranges);
    if (!range) return false;
    const std::uint32_t first = *range->Number("first");
    for (std::uint32_t at = first; at <= range->Number("last").value_or(first); ++at) {
      if (hosts.size() == kMostListed) return false;
      hosts.push_back(fmt::format("{}{:0{}}{}", stem, at, range->Text("first")->size(), tail));
    }
    ranges.remove_prefix(range->whole().size());
  }
  return true;
}

bool IsFailedTask(const Clue& clue) {
  return clue.evidence->row() == kTaskExitRow && clue.evidence->exit_code() > 0;
}

// The least that the logs prove: by the hosts' names, or by the first rank of each.
std::size_t CountHosts(const Clues& clues, std::size_t at_least) {
  HostNames names;
  std::uint32_t ranks_each = 0;
  std::uint32_t highest = 0;
  for (const Clue& clue : clues) {
    const Identity& identity = clue.process->identity;
    if (!clue.host().empty()) names.insert(FirstLabel(clue.host()));
    if (!identity.rank || !identity.local_rank || *identity.rank < *identity.local_rank) continue;
    ranks_each = std::gcd(ranks_each, *identity.rank - *identity.local_rank);
    highest = std::max(highest, *identity.rank - *identity.local_rank);
  }
  return std::max<std::size_t>(
      {names.size(), ranks_each == 0 ? 0 : highest / ranks_each + 1, at_least});
}

HostNames FailingHosts(const Clue& failure, const Culprits& culprits, const Clues& clues) {
  HostNames hosts;
  for (const Clue* culprit : culprits) hosts.insert(culprit->host());
  for (const Clue& clue : clues) {
    if (clue.evidence->row() == failure.evidence->row()) hosts.insert(clue.host());
  }
  hosts.erase("");
  // One name for each, since a host may go by a short name and a long one.
  HostNames labels;
  std::erase_if(hosts,
                [&](std::string_view host) { return !labels.insert(FirstLabel(host)).second; });
  return hosts;
}

}  // namespace

std::vector<std::string> HostsInList(std::string_view list) {
  static const Pattern kEntry(
      R"((?P<stem>[^,\[\]]+)(?:\[(?P<ranges>[^\]]+)\](?P<tail>[^,\[\]]*))?(?:,|$))");
  std::vector<std::string> hosts;
  while (!list.empty()) {
    const auto entry = kEntry.AtStart(list);
    if (!entry) return {};
    const std::optional<std::string_view> ranges = entry->Text("ranges");
    if (!ranges) hosts.emplace_back(*entry->Text("stem"));
    if (ranges &&
        !AppendRanges(*entry->Text("stem"), *ranges, entry->Text("tail").value_or(""), hosts))
      return {};
    list.remove_prefix(entry->whole().size());
  }
  return hosts;
}

std::string_view OnlyHostOf(const Clue& exit) {
  return exit.evidence->row() == kTaskExitRow && exit.evidence->repeats() == 0 ? exit.host() : "";
}

void CompareHosts(const Choice& choice, const Culprits& culprits, const Clues& clues,
                  Cause& cause) {
  const Clue& failure = choice.deepest();
  const Evidence& evidence = *failure.evidence;
  const bool host_by_rule = evidence.action() == Cause::RETRY_ELSEWHERE;
  const bool may_be_host =
      evidence.action() == Cause::FIX && failure.ExplainedBy(Cause::GPU_HARDWARE);
  // What a GPU, a kernel or a scheduler says of its hosts needs no comparing.
  const bool proven = IsGpuKind(failure.kind()) || failure.kind() == Cause::SCHEDULER;
  if (proven || (!host_by_rule && !may_be_host)) return;

  HostNames failing = FailingHosts(failure, culprits, clues);
  std::size_t count = failing.size();
  // Where no line has a host, srun's exits do, unless they may be those of victims.
  const auto exit = std::ranges::find_if(clues, IsFailedTask);
  if (failing.empty() && exit != clues.end() &&
      std::ranges::count(clues, Evidence::VICTIM, &Clue::role) == 0) {
    count = std::size_t{exit->evidence->repeats()} + 1;
    if (!OnlyHostOf(*exit).empty()) failing.insert(exit->host());
  }
  const std::size_t all = CountHosts(clues, count);
  if (count > 1 && 2 * count > all) {
    // Links that fail together have a switch in common, and no host is to blame.
    const bool links = failure.kind() == Cause::NETWORK && evidence.impersonal();
    cause.set_action(links ? Cause::RETRY : Cause::FIX);
    cause.set_because(
        fmt::format("{} of the job's hosts met the same error, so no one host is to blame", count));
    if (links) cause.clear_hosts();
    return;
  }
  if (!host_by_rule && (count == 0 || count == all)) return;
  cause.set_action(Cause::RETRY_ELSEWHERE);
  if (!host_by_rule) cause.set_because("the job's other hosts did not meet this error");
  cause.clear_hosts();
  for (const std::string_view host : failing) cause.add_hosts(std::string(host));
}

}  // namespace firstfault
