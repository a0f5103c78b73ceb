#include "report/cause/hang.h"

#include <fmt/core.h>

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "model/evidence.h"
#include "report/attempts/members.h"
#include "report/cause/recorded_waits.h"

namespace firstfault {
namespace {

using Collective = v1::Evidence::Collective;

constexpr char kWorld[] = "0";
constexpr std::size_t kMostGroups = 8;

// What one rank said about its collectives.
struct Rank {
  const Process* process = nullptr;
  // Its own first timeout.
  const Clue* timeout = nullptr;
  // Its work counts in the group that holds every rank, when another rank's timeout asked for them.
  const Clue* counts = nullptr;
  // The group of its timeout, if a line names it.
  std::string_view group;

  const Collective& call() const { return timeout->evidence->collective(); }
  const Collective& work() const { return counts->evidence->collective(); }
};
using Ranks = std::map<std::uint32_t, Rank>;

Ranks RanksOf(const Clues& clues) {
  Ranks ranks;
  for (const Clue& clue : clues) {
    if (clue.kind() != v1::Cause::HANG || !clue.process->identity.rank) continue;
    Rank& rank = ranks[*clue.process->identity.rank];
    rank.process = clue.process;
    const Collective& facts = clue.evidence->collective();
    if (IsRecorded(*clue.evidence)) {
      // A dump says more than a line does.
      if (facts.has_operation()) rank.timeout = &clue;
      if (facts.has_operation()) rank.group = facts.group();
      continue;
    }
    if (facts.has_operation() && rank.timeout == nullptr) rank.timeout = &clue;
    if (clue.evidence->row() == kDumpSignalRow && facts.has_enqueued()) rank.counts = &clue;
    if (facts.has_group() && rank.group.empty()) rank.group = facts.group();
  }
  return ranks;
}

// "all-gather 8812" for _ALLGATHER_BASE.
std::string NameOf(const Collective& call) {
  std::string name = absl::AsciiStrToLower(call.operation());
  name = absl::StrReplaceAll(name, {{"_base", ""},
                                    {"alltoall", "all-to-all"},
                                    {"all", "all-"},
                                    {"recv", "receive"},
                                    {"_", "-"}});
  if (name.starts_with('-')) name.erase(0, 1);
  return call.has_number() ? fmt::format("{} {}", name, call.number()) : name;
}

template <class Predicate>
std::vector<std::uint32_t> Select(const Ranks& ranks, Predicate wanted) {
  std::vector<std::uint32_t> selected;
  for (const auto& [number, rank] : ranks) {
    if (wanted(rank)) selected.push_back(number);
  }
  return selected;
}

bool WaitsForAll(const Rank& rank) {
  return rank.timeout != nullptr && rank.group == kWorld && rank.call().has_number();
}

// PyTorch's desync report and monitored barrier say it themselves.
bool FindNamed(const Clues& clues, Hang& hang) {
  const auto naming = std::ranges::find_if(clues, [](const Clue& clue) {
    return !clue.evidence->collective().absent().empty() && !IsRecorded(*clue.evidence);
  });
  if (naming == clues.end()) return false;
  // A desync report numbers the members of its own group.
  const auto of_subgroup = [](const Clue& clue) {
    const Collective& facts = clue.evidence->collective();
    return facts.has_group() && facts.group() != kWorld;
  };
  if (naming->role == v1::Evidence::DETAIL && std::ranges::any_of(clues, of_subgroup)) return false;
  const auto& absent = naming->evidence->collective().absent();
  hang.ranks.assign(absent.begin(), absent.end());
  std::ranges::sort(hang.ranks);
  const bool says_how = naming->role == v1::Evidence::DETAIL && !naming->evidence->says().empty();
  hang.summary = RanksInWords(hang.ranks) + " " +
                 (says_how ? naming->evidence->says()
                           : "never entered the collective in which others timed out");
  hang.proof = {&*naming};
  return true;
}

// Of the ranks that wait at one number in one group, a few called something else.
bool FindMismatch(const Ranks& ranks, const Rank& first, Hang& hang) {
  const auto comparable = [](const Rank& rank) {
    return WaitsForAll(rank) || (rank.timeout != nullptr && IsRecorded(*rank.timeout->evidence));
  };
  if (!comparable(first)) return false;
  std::map<std::pair<std::string_view, std::uint64_t>, std::vector<std::uint32_t>> calls;
  std::size_t callers = 0;
  for (const auto& [number, rank] : ranks) {
    if (!comparable(rank) || rank.call().number() != first.call().number()) continue;
    const std::string& operation = rank.call().operation();
    // These differ between ranks by design, and so do the sizes of most collectives.
    if (operation == "SEND" || operation == "RECV" || operation == "COALESCED") return false;
    const bool one_size = operation == "ALLREDUCE" || operation == "BROADCAST" ||
                          operation == "_ALLGATHER_BASE" || operation == "_REDUCE_SCATTER_BASE";
    calls[{operation, one_size ? rank.call().elements() : 0}].push_back(number);
    ++callers;
  }
  if (calls.size() < 2) return false;
  hang.mismatch = true;
  const auto most = std::ranges::max_element(calls, {}, [](auto& it) { return it.second.size(); });
  const Rank& usual = ranks.at(most->second[0]);
  const Rank& odd = ranks.at((most == calls.begin() ? std::next(most) : calls.begin())->second[0]);
  const auto describe = [&](const Rank& rank) {
    const bool same_operation = usual.call().operation() == odd.call().operation();
    return NameOf(rank.call()) +
           (same_operation ? " on " + Count(rank.call().elements(), "element") : "");
  };
  hang.proof = {odd.timeout, usual.timeout};
  for (const auto& [call, members] : calls) {
    if (&members != &most->second)
      hang.ranks.insert(hang.ranks.end(), members.begin(), members.end());
  }
  std::ranges::sort(hang.ranks);
  hang.summary = fmt::format("{} called {} where {} called {}", RanksInWords(hang.ranks),
                             calls.size() == 2 ? describe(odd) : "something else",
                             RanksInWords(most->second), describe(usual));
  // With no majority, either side may be the wrong one.
  if (2 * most->second.size() <= callers) hang.ranks.clear();
  return true;
}

// A rank that waits in no collective was waited for, if it has enqueued less than those that timed
// out, or if every other rank is known to wait.
bool FindLaggards(const Ranks& ranks, const Rank& first, std::optional<std::uint32_t> world_size,
                  Hang& hang) {
  const auto waiters = Select(ranks, [](const Rank& rank) { return rank.timeout != nullptr; });
  const auto idle = [](const Rank& rank) {
    return rank.timeout == nullptr && rank.counts != nullptr &&
           rank.work().enqueued() == rank.work().completed();
  };
  const bool one_group =
      std::ranges::all_of(waiters, [&](auto it) { return WaitsForAll(ranks.at(it)); });
  const bool all_heard = ranks.size() == world_size.value_or(ranks.rbegin()->first + 1);
  if (one_group) {
    hang.ranks = Select(ranks, [&](const Rank& rank) {
      return idle(rank) &&
             rank.work().enqueued() < static_cast<std::int64_t>(first.call().number());
    });
  } else if (all_heard && world_size) {
    hang.ranks = Select(ranks, idle);
    // So many are more likely in a collective whose own timeout had not come yet.
    if (4 * hang.ranks.size() > std::max<std::size_t>(ranks.size(), 4)) hang.ranks.clear();
  }
  if (hang.ranks.empty()) return false;
  hang.summary =
      one_group ? fmt::format("{} never entered {}, in which {} timed out",
                              RanksInWords(hang.ranks), NameOf(first.call()), RanksInWords(waiters))
                : fmt::format("{} was in no collective while {} timed out in theirs",
                              RanksInWords(hang.ranks), RanksInWords(waiters));
  hang.proof = {ranks.at(hang.ranks[0]).counts, first.timeout};
  return true;
}

using Wait = RecordedWaits::Wait;

std::string NameWithGroup(const Collective& call) {
  return NameOf(call) + (call.group() == kWorld ? "" : " of group " + call.group());
}

std::string WhoWaits(const Wait& wait) {
  return RanksInWords(wait.ranks()) + (wait.waiters.size() == 1 ? " waits" : " wait");
}

void BlameIdle(const RecordedWaits& record, Hang& hang) {
  const Wait& wait = *std::ranges::find_if(record.waits, [&](const Wait& it) {
    return std::ranges::count(it.for_ranks, hang.ranks[0]) > 0;
  });
  const bool all_here = std::ranges::all_of(
      hang.ranks, [&](std::uint32_t rank) { return std::ranges::count(wait.for_ranks, rank) > 0; });
  hang.summary =
      all_here && !IsSendOrReceive(wait.call())
          ? fmt::format("{} never entered {}, in which {}", RanksInWords(hang.ranks),
                        NameWithGroup(wait.call()), WhoWaits(wait))
          : fmt::format("{} in no collective, while {} for rank {} in {}",
                        RanksInWords(hang.ranks) + (hang.ranks.size() == 1 ? " is" : " are"),
                        WhoWaits(wait), hang.ranks[0], NameWithGroup(wait.call()));
  hang.proof = {record.dump_of_rank.at(hang.ranks[0]), wait.waiters[0]};
}

// Each of these waits is for a rank in the next.
void BlameCircle(std::vector<const Wait*> circle, Hang& hang) {
  std::ranges::stable_sort(circle, {}, [](const Wait* it) { return it->waiters.size(); });
  const Wait& few = *circle.front();
  const Wait& most = *circle.back();
  hang.proof = {few.waiters[0], most.waiters[0]};
  // A send and its receive wait for each other by design.
  const bool pair = circle.size() == 2 && IsSendOrReceive(few.call()) &&
                    IsSendOrReceive(most.call()) &&
                    few.call().operation() != most.call().operation() &&
                    few.call().group() == most.call().group();
  hang.mismatch = !pair;
  hang.summary = fmt::format("{}: {} in {}, and {} in {}",
                             pair ? "a transfer never finished" : "the ranks wait for each other",
                             WhoWaits(few), NameWithGroup(few.call()), WhoWaits(most),
                             NameWithGroup(most.call()));
  if (circle.size() == 2 && few.waiters.size() < most.waiters.size()) hang.ranks = few.ranks();
}

// A rank that is waited for may itself wait in another group, so only the end of the chain counts.
void FindRecorded(const RecordedWaits& record, const Ranks& ranks, Hang& hang) {
  hang.number = record.waits[0].call().number();
  for (const Wait& wait : record.waits) {
    Ranks waiters;
    for (const std::uint32_t rank : wait.ranks()) waiters[rank] = ranks.at(rank);
    if (FindMismatch(waiters, waiters.begin()->second, hang)) return;
  }
  hang.ranks = record.Idle();
  if (!hang.ranks.empty()) return BlameIdle(record, hang);
  const std::vector<const Wait*> end = record.Follow();
  if (end.size() > 1) return BlameCircle(end, hang);
  // A missing dump proves nothing: it may just not have been copied.
  const Wait& wait = *end[0];
  hang.proof = {wait.waiters[0]};
  hang.summary = fmt::format("{} in {}; {}", WhoWaits(wait), NameWithGroup(wait.call()),
                             wait.without_dump.empty()
                                 ? "no dump shows a rank that stayed out of it"
                                 : "there is no dump of " + RanksInWords(wait.without_dump));
}

// Groups by what their members do, largest first.
std::vector<v1::Group> GroupsOf(const std::map<std::string, std::vector<const Process*>>& members) {
  std::vector<v1::Group> groups;
  for (const auto& [does, processes] : members) {
    NameMembers(processes, groups.emplace_back());
    if (groups.back().ranks_size() == 1 && processes.size() == 1)
      groups.back().set_who(RanksInWords({{groups.back().ranks(0)}}));
    groups.back().set_does(does);
  }
  std::ranges::stable_sort(groups, std::greater(), &v1::Group::processes);
  groups.resize(std::min(groups.size(), kMostGroups));
  return groups;
}

// "waits in X" becomes "wait in X" for several.
void Conjugate(v1::Group& group) {
  if (group.processes() == 1) return;
  const std::string& does = group.does();
  const std::size_t space = does.find(' ');
  group.set_does((does.starts_with("is ") ? "are" : does.substr(0, space - 1)) +
                 does.substr(space));
}

void AddWaits(const Ranks& ranks, Hang& hang) {
  std::map<std::string, std::vector<const Process*>> members;
  std::vector<const Process*> waited_for;
  for (const auto& [number, rank] : ranks) {
    if (rank.timeout != nullptr) {
      const bool subgroup = !rank.group.empty() && rank.group != kWorld;
      members[fmt::format("waits in {}{}", NameOf(rank.call()),
                          subgroup ? fmt::format(" of group {}", rank.group) : "")]
          .push_back(rank.process);
    } else if (std::ranges::binary_search(hang.ranks, number)) {
      waited_for.push_back(rank.process);
    }
  }
  hang.waits = GroupsOf(members);
  if (!waited_for.empty()) {
    hang.waits.push_back(GroupsOf({{"is in no collective", waited_for}})[0]);
    hang.waits.back().set_waited_for(true);
  }
  std::ranges::for_each(hang.waits, Conjugate);
}

void AddStacks(const Clues& clues, const Ranks& ranks, Hang& hang) {
  std::map<const Process*, const Clue*> latest;
  for (const Clue& clue : clues) {
    if (!clue.evidence->stack().empty()) latest[clue.process] = &clue;
  }
  std::map<std::string, std::vector<const Process*>> members;
  std::map<std::string, const Clue*> shown;
  for (const auto& [process, clue] : latest) {
    const v1::Frame& top = clue->evidence->stack(0);
    const std::string does =
        fmt::format("{} in {} at {}", clue->evidence->says(), top.function(), FrameName(top));
    members[does].push_back(process);
    shown.emplace(does, clue);
  }
  hang.stacks = GroupsOf(members);
  // Ranks also differ by design, so only one that waits for nobody stands out.
  const auto waits = [&](const v1::Group& group) {
    return group.does().starts_with("waits") || std::ranges::any_of(group.ranks(), [&](auto rank) {
             return ranks.at(rank).timeout != nullptr;
           });
  };
  const bool odd_one_out = hang.stacks.size() == 2 && waits(hang.stacks[0]) &&
                           !waits(hang.stacks[1]) && hang.ranks.empty() && !hang.mismatch;
  if (odd_one_out) {
    hang.ranks.assign(hang.stacks[1].ranks().begin(), hang.stacks[1].ranks().end());
    hang.proof.push_back(shown.at(hang.stacks[1].does()));
  }
  for (v1::Group& group : hang.stacks) {
    const auto& stack = shown.at(group.does())->evidence->stack();
    group.mutable_stack()->Assign(stack.begin() + (stack.size() > 1 ? 1 : 0), stack.end());
    group.set_waited_for(!group.ranks().empty() &&
                         std::ranges::binary_search(hang.ranks, group.ranks(0)));
    Conjugate(group);
  }
  if (!hang.summary.empty() || hang.stacks.empty() || hang.stacks.size() > 3) return;
  hang.summary = "the job hung: " +
                 absl::StrJoin(hang.stacks, "; ", [](std::string* out, const v1::Group& group) {
                   *out += group.who() + " " + group.does();
                 });
}

}  // namespace

Hang ExplainHang(const Clues& clues, std::optional<std::uint32_t> world_size) {
  Hang hang;
  const Ranks ranks = RanksOf(clues);
  const auto timeout = std::ranges::find_if(clues, [](const Clue& clue) {
    return clue.evidence->collective().has_operation() && clue.process->identity.rank;
  });
  const RecordedWaits record(clues);
  if (!record.waits.empty()) FindRecorded(record, ranks, hang);
  // The logs may have heard from a rank whose dump is missing.
  if (hang.ranks.empty() && !hang.mismatch && !FindNamed(clues, hang) && timeout != clues.end()) {
    const Rank& first = ranks.at(*timeout->process->identity.rank);
    if (first.call().has_number()) hang.number = first.call().number();
    if (!record.waits.empty() || !FindMismatch(ranks, first, hang))
      FindLaggards(ranks, first, world_size, hang);
  }
  AddStacks(clues, ranks, hang);
  AddWaits(ranks, hang);
  if (hang.summary.empty() && hang.waits.size() == 1) {
    hang.summary = fmt::format("{} timed out in {}", hang.waits[0].who(),
                               NameOf(timeout->evidence->collective()));
    // Not proof: a rank may be ended before its own timeout, or its log may be missing.
    std::vector<std::uint32_t> silent;
    const std::uint32_t world = world_size.value_or(ranks.rbegin()->first + 1);
    for (std::uint32_t rank = 0; rank < world && silent.size() <= kMostGroups; ++rank) {
      if (!ranks.contains(rank)) silent.push_back(rank);
    }
    if (!silent.empty() && silent.size() <= kMostGroups &&
        WaitsForAll(ranks.at(*timeout->process->identity.rank)))
      hang.summary += fmt::format("; {} printed no timeout", RanksInWords(silent));
  }
  return hang;
}

}  // namespace firstfault
