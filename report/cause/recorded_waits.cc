#include "report/cause/recorded_waits.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "model/evidence.h"

namespace firstfault {

std::vector<std::uint32_t> RecordedWaits::Wait::ranks() const {
  std::vector<std::uint32_t> ranks;
  ranks.reserve(waiters.size());
  for (const Clue* waiter : waiters) ranks.push_back(*waiter->process->identity.rank);
  std::ranges::sort(ranks);
  return ranks;
}

RecordedWaits::RecordedWaits(const Clues& clues) {
  // For each group, its ranks by the number of collectives that they have entered.
  std::map<std::string_view, std::multimap<std::uint64_t, std::uint32_t>> entered;
  std::map<std::tuple<std::string_view, std::uint64_t, std::int64_t>, std::size_t> index;
  for (const Clue& clue : clues) {
    if (!IsRecorded(*clue.evidence) || !IsRanked(&clue)) continue;
    const std::uint32_t rank = *clue.process->identity.rank;
    const v1::Evidence::Collective& call = clue.evidence->collective();
    dump_of_rank.emplace(rank, &clue);
    if (clue.evidence->row() == kRecordedCountRow) {
      entered[call.group()].emplace(std::max<std::int64_t>(call.enqueued(), 0), rank);
      continue;
    }
    // Each rank numbers its own sends and receives.
    const std::int64_t owner = IsSendOrReceive(call) ? std::int64_t{rank} : -1;
    const auto [entry, added] =
        index.try_emplace({call.group(), call.number(), owner}, waits.size());
    (added ? waits.emplace_back() : waits[entry->second]).waiters.push_back(&clue);
    wait_of_rank[rank] = entry->second;
  }
  for (Wait& wait : waits) {
    for (const std::uint32_t rank : wait.call().absent())
      (dump_of_rank.contains(rank) ? wait.for_ranks : wait.without_dump).push_back(rank);
    if (IsSendOrReceive(wait.call())) continue;
    const auto& members = entered[wait.call().group()];
    for (auto it = members.begin(); it != members.end() && it->first < wait.call().number(); ++it)
      wait.for_ranks.push_back(it->second);
  }
}

std::vector<std::uint32_t> RecordedWaits::Idle() const {
  std::set<std::uint32_t> idle;
  for (const Wait& wait : waits) {
    for (const std::uint32_t rank : wait.for_ranks) {
      if (!wait_of_rank.contains(rank)) idle.insert(rank);
    }
  }
  return {idle.begin(), idle.end()};
}

std::vector<const RecordedWaits::Wait*> RecordedWaits::Follow() const {
  std::vector<const Wait*> path;
  const Wait* wait = waits.data();
  for (std::set<const Wait*> passed; passed.insert(wait).second;) {
    if (wait->for_ranks.empty()) return {wait};
    path.push_back(wait);
    wait = &waits[wait_of_rank.at(wait->for_ranks[0])];
  }
  path.erase(path.begin(), std::ranges::find(path, wait));
  return path;
}

}  // namespace firstfault
