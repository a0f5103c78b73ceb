#include "report/progress/probed.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "model/concerns.h"
#include "model/own_evidence.h"

namespace firstfault {
namespace {

std::string RanksOfConcern(const v1::Concern& concern) {
  return RanksInWords({concern.ranks().data(), static_cast<std::size_t>(concern.ranks_size())});
}

void NameRanks(std::span<const Raised> raised, v1::Concern& concern) {
  std::set<std::uint32_t> ranks;
  for (const Raised& it : raised) {
    if (it.process->identity.rank) ranks.insert(*it.process->identity.rank);
  }
  concern.mutable_ranks()->Assign(ranks.begin(), ranks.end());
}

}  // namespace

std::vector<Raised> RaisedIn(const GatheredAttempt& attempt, std::string_view kind) {
  std::vector<Raised> raised;
  for (const Process& process : attempt.processes) {
    for (const v1::Observation* part : process.observations) {
      for (const v1::Evidence& evidence : part->evidence()) {
        if (evidence.concern() == kind && evidence.severity() != v1::Evidence::IGNORED)
          raised.push_back({&process, part, &evidence});
      }
    }
  }
  return raised;
}

v1::Concern ConcernAt(std::string_view kind, const v1::Evidence& evidence) {
  v1::Concern concern;
  concern.set_kind(std::string(kind));
  if (evidence.has_step()) concern.set_step(evidence.step());
  *concern.mutable_seen() = evidence.seen();
  v1::Cause::Line& line = *concern.add_evidence();
  line.set_path(evidence.seen().path());
  line.set_line(evidence.seen().line());
  if (evidence.row() != kProbeRecordRow) line.set_text(evidence.text());
  return concern;
}

std::optional<v1::Concern> WithFirstNan(std::optional<v1::Concern> logged,
                                        const GatheredAttempt& attempt) {
  std::vector<Raised> raised = RaisedIn(attempt, kNanConcern);
  std::erase_if(raised, [](const Raised& it) { return it.evidence->row() != kProbeRecordRow; });
  if (raised.empty()) return logged;
  // The other ranks get it from the first, and so meet it later.
  const auto onset = [](const Raised& it) {
    return std::pair(it.evidence->step(), std::ranges::find(kNanPhases, it.evidence->message()));
  };
  const Raised first = std::ranges::min(raised, {}, onset);
  std::erase_if(raised, [&](const Raised& it) { return onset(it) != onset(first); });

  v1::Concern concern = ConcernAt(kNanConcern, *first.evidence);
  NameRanks(raised, concern);
  const std::string where = fmt::format(
      "in optimizer step {}{}, {}", Grouped(concern.step()),
      concern.ranks().empty() ? "" : " on " + RanksOfConcern(concern), first.evidence->says());
  if (!logged) {
    concern.set_summary("the weights are NaN: the first NaN came " + where);
    return concern;
  }
  logged->set_summary(logged->summary() + "; the first NaN came " + where);
  *logged->mutable_ranks() = concern.ranks();
  *logged->add_evidence() = concern.evidence(0);
  return logged;
}

std::optional<v1::Concern> FindSlowRank(const GatheredAttempt& attempt) {
  std::vector<Raised> raised = RaisedIn(attempt, kSlowRankConcern);
  if (raised.empty()) return std::nullopt;
  // A rank that is slow beyond doubt explains those that may only be waiting for it.
  const auto may_wait = [](const Raised& it) {
    return it.evidence->message() == kComputingOrWaiting;
  };
  if (!std::ranges::all_of(raised, may_wait)) std::erase_if(raised, may_wait);
  const Raised first =
      std::ranges::min(raised, {}, [](const Raised& it) { return it.evidence->step(); });
  v1::Concern concern = ConcernAt(kSlowRankConcern, *first.evidence);
  NameRanks(raised, concern);
  concern.set_summary(fmt::format(
      "{} {}{}", Who(first.process->identity), first.evidence->says(),
      concern.ranks_size() > 1 ? fmt::format("; {} are slow", RanksOfConcern(concern)) : ""));
  return concern;
}

const v1::Evidence* FindMemoryRecord(const GatheredAttempt& attempt, const v1::Cause& cause) {
  if (cause.kind() != v1::Cause::GPU_OUT_OF_MEMORY) return nullptr;
  for (const Process& process : attempt.processes) {
    const std::optional<std::uint32_t> rank = process.identity.rank;
    if (!cause.ranks().empty() && !(rank && std::ranges::binary_search(cause.ranks(), *rank)))
      continue;
    for (const v1::Observation* part : process.observations) {
      for (const v1::Evidence& evidence : part->evidence()) {
        if (evidence.row() == kProbeRecordRow && evidence.kind() == cause.kind()) return &evidence;
      }
    }
  }
  return nullptr;
}

}  // namespace firstfault
