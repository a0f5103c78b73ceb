#include "report/attempts/members.h"

#include <fmt/core.h>

#include <re2/re2.h>
#include <algorithm>
#include <set>
#include "model/limits.h"

namespace firstfault {
namespace {

constexpr std::size_t kHostsShown = 8;
constexpr std::size_t kRangesShown = 12;

std::vector<std::uint32_t> SortedRanks(std::span<const Process* const> processes) {
  std::vector<std::uint32_t> ranks;
  for (const Process* process : processes) {
    if (process->identity.rank) ranks.push_back(*process->identity.rank);
  }
  std::ranges::sort(ranks);
  return ranks;
}

}  // namespace

std::string MannerOf(const v1::Evidence& failure) {
  const bool raised = failure.kind() == v1::Cause::EXCEPTION;
  if (failure.role() == v1::Evidence::EXIT || failure.impersonal() ||
      (!raised && failure.kind() != v1::Cause::GPU_FAULT)) {
    return "";
  }
  static const RE2 kNumber(R"(0x[[:xdigit:]]+|\d[\d.]*)");
  std::string words = failure.says();
  RE2::GlobalReplace(&words, kNumber, "#");
  // A sentence that was cut ends sooner where its numbers are longer.
  words.resize(std::min(words.size(), limits::kSentenceBytes * 3 / 4));
  return raised && failure.has_frame() ? words + FrameName(failure.frame()) : words;
}

void NameMembers(std::span<const Process* const> processes, v1::Group& group) {
  const std::vector<std::uint32_t> ranks = SortedRanks(processes);
  group.mutable_ranks()->Assign(ranks.begin(), ranks.end());
  std::set<std::string_view> hosts;
  for (const Process* process : processes) {
    if (!process->identity.host.empty() && hosts.size() < kHostsShown) {
      hosts.insert(process->identity.host);
    }
  }
  for (const std::string_view host : hosts) group.add_hosts(std::string(host));

  // A shared stream's lines of no rank are most likely these ranks' own.
  const std::size_t repeated =
      ranks.empty() ? 0 : std::ranges::count_if(processes, &Process::shared);
  group.set_processes(processes.size() - repeated);
  const std::size_t unranked = processes.size() - ranks.size() - repeated;
  if (ranks.empty() || processes.size() == 1) {
    const std::string first = Who(processes.front()->identity);
    group.set_who(unranked > 1 ? fmt::format("{} and {} more", first, unranked - 1) : first);
    return;
  }
  const std::string others =
      unranked == 0 ? "" : fmt::format(" and {} of unknown rank", Count(unranked, "process"));
  group.set_who(RanksInWords(ranks, kRangesShown) + others);
}

}  // namespace firstfault
