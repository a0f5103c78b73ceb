#include "report/progress/stalled.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "model/concerns.h"
#include "model/own_evidence.h"
#include "model/values.h"
#include "model/work.h"
#include "report/progress/probed.h"

namespace firstfault {
namespace {

using v1::Evidence;

// Where a rank that stands still says that it is.
struct StillRank {
  const Evidence* place = nullptr;
  // How many collectives it has started, by process group.
  std::map<std::string_view, std::int64_t> started;
};
using StillRanks = std::map<std::uint32_t, StillRank>;

absl::Time WhenRead(const v1::Sighting& seen) {
  if (!seen.has_read_at()) return absl::InfinitePast();
  return ToTime(seen.read_at()) - absl::Seconds(seen.reader_clock().ahead_seconds());
}

// Drops the stalls that work has followed: later in their own file, or by the clock in any.
void DropResumed(Works works, std::vector<Raised>& raised) {
  absl::Time last_work = absl::InfinitePast();
  std::map<std::tuple<std::string_view, bool, std::uint32_t>, const v1::WorkTally*> tallies;
  const auto file_of = [](const v1::Observation& part) {
    return std::tuple(std::string_view(part.stream().log()), part.from_stderr(),
                      part.stream().run().restart_in_log());
  };
  for (const v1::Observation* part : works) {
    tallies[file_of(*part)] = &part->work().tally();
    for (const v1::Sighting& beat : part->work().beats())
      last_work = std::max(last_work, WhenRead(beat));
  }
  std::erase_if(raised, [&](const Raised& it) {
    const v1::Sighting& seen = it.evidence->seen();
    if (seen.has_read_at() && last_work > WhenRead(seen)) return true;
    const auto own = tallies.find(file_of(*it.part));
    return own != tallies.end() && !it.part->source().starts_with(kAgentsSource) &&
           IsNewWork(Between(it.evidence->before(), *own->second));
  });
}

StillRanks StillRanksOf(std::span<const Raised> records) {
  StillRanks standings;
  for (const auto& [process, part, record] : records) {
    if (!process->identity.rank) continue;
    StillRank& standing = standings[*process->identity.rank];
    standing.place = record;
    for (const Evidence& it : part->evidence()) {
      if (it.row() == kProbeRecordRow && it.collective().has_group() &&
          it.seen().line() == record->seen().line())
        standing.started[it.collective().group()] = it.collective().enqueued();
    }
  }
  return standings;
}

// "is in load_batch at data.py:61, waiting for its DataLoader".
std::string PlaceInWords(const Evidence& place) {
  if (place.stack().empty()) return "somewhere in Python";
  std::string frame =
      fmt::format("in {} at {}", place.stack(0).function(), FrameName(place.stack(0)));
  if (place.message().empty()) return frame;
  return frame + (place.says() == "waits" ? ", inside " : ", ") + place.message();
}

struct Waiting {
  std::vector<std::uint32_t> waiters;
  std::vector<std::uint32_t> waited_for;
  // The first collective that some have started and others have not.
  std::string collective;
};

// A rank waits if it has started more collectives than another in some group. It is waited for if
// it has started fewer, and waits in no other group itself. Unless `all_heard`, it may be waiting
// for a silent rank in any group in which it is not behind.
Waiting WhoWaits(const StillRanks& standings, bool all_heard) {
  std::map<std::string_view, std::pair<std::int64_t, std::int64_t>> spans;
  for (const auto& [rank, standing] : standings) {
    for (const auto& [group, count] : standing.started) {
      auto& [least, most] = spans.try_emplace(group, count, count).first->second;
      least = std::min(least, count);
      most = std::max(most, count);
    }
  }
  Waiting waiting;
  for (const auto& [rank, standing] : standings) {
    bool ahead = standing.place->says() == "waits";
    bool may_wait = false;
    std::optional<std::string_view> behind_in;
    for (const auto& [group, count] : standing.started) {
      ahead |= count > spans[group].first;
      if (count < spans[group].second) behind_in = group;
      may_wait |= !all_heard && count == spans[group].second;
    }
    if (ahead) waiting.waiters.push_back(rank);
    if (ahead || may_wait || !behind_in) continue;
    waiting.waited_for.push_back(rank);
    waiting.collective =
        fmt::format("collective {}{}", spans[*behind_in].first + 1,
                    *behind_in == "0" ? "" : fmt::format(" of group {}", *behind_in));
  }
  return waiting;
}

// A rank that is stuck with the GIL prints only its stack, as the others print their records.
void AddRanksWithOnlyAStack(const GatheredAttempt& attempt, const Evidence& first,
                            StillRanks& standings, Waiting& waiting) {
  constexpr absl::Duration kTogether = absl::Seconds(30);
  for (const Process& process : attempt.processes) {
    const std::optional<std::uint32_t> rank = process.identity.rank;
    if (!rank || standings.contains(*rank)) continue;
    for (const v1::Observation* part : process.observations) {
      for (const Evidence& it : part->evidence()) {
        if (it.stack().empty() || it.row() == kProbeRecordRow || it.says() != "is" ||
            WhenRead(it.seen()) < WhenRead(first.seen()) - kTogether)
          continue;
        if (standings.try_emplace(*rank, StillRank{&it}).second)
          waiting.waited_for.push_back(*rank);
      }
    }
  }
  std::ranges::sort(waiting.waited_for);
}

// Empty if the ranks that did not speak may be at work, as in an evaluation that the others await.
std::string Explain(const GatheredAttempt& attempt, std::span<const Raised> records,
                    v1::Concern& concern) {
  StillRanks standings = StillRanksOf(records);
  const Evidence& first = *records[0].evidence;
  const std::uint64_t world = first.collective().elements();
  if (world <= 1) return "it is " + PlaceInWords(first);

  Waiting waiting = WhoWaits(standings, standings.size() >= world);
  if (waiting.waited_for.empty()) AddRanksWithOnlyAStack(attempt, first, standings, waiting);
  if (waiting.waited_for.empty() && standings.size() < world) return "";
  // A send or a receive is not counted, so the stacks have to tell.
  if (waiting.waited_for.empty() && !waiting.waiters.empty()) {
    for (const auto& [rank, standing] : standings) {
      if (!std::ranges::binary_search(waiting.waiters, rank)) waiting.waited_for.push_back(rank);
    }
  }
  if (waiting.waited_for.empty()) {
    return fmt::format("all {} ranks stand still, and rank {} is {}", world,
                       standings.begin()->first, PlaceInWords(*standings.begin()->second.place));
  }
  const Evidence& place = *standings.at(waiting.waited_for[0]).place;
  concern = ConcernAt(kStalledConcern, place);
  concern.mutable_ranks()->Assign(waiting.waited_for.begin(), waiting.waited_for.end());
  return fmt::format("{}{}{} for {}; rank {} is {}",
                     waiting.waiters.empty() ? "the others" : RanksInWords(waiting.waiters),
                     waiting.waiters.size() == 1 ? " waits" : " wait",
                     waiting.collective.empty() ? "" : " in " + waiting.collective,
                     RanksInWords(waiting.waited_for), waiting.waited_for[0], PlaceInWords(place));
}

}  // namespace

std::optional<v1::Concern> FindStalled(const GatheredAttempt& attempt, const Training& training) {
  std::vector<Raised> raised = RaisedIn(attempt, kStalledConcern);
  if (!raised.empty()) DropResumed(attempt.works, raised);
  if (raised.empty()) return std::nullopt;
  const auto others = std::ranges::stable_partition(
      raised, [](const Raised& it) { return it.evidence->row() == kProbeRecordRow; });
  const std::span<const Raised> records(raised.begin(), others.begin());

  const Evidence& told = *(others.empty() ? records[0] : others[0]).evidence;
  v1::Concern concern = ConcernAt(kStalledConcern, told);
  const std::string why = records.empty() ? "" : Explain(attempt, records, concern);
  if (why.empty() && others.empty()) return std::nullopt;

  // The job's own numbering is the one that its user knows.
  const bool logs_steps = training.last() != nullptr && training.last()->last().has_number();
  if (logs_steps) concern.set_step(training.last()->last().number());
  if (!concern.has_step() && told.has_step()) concern.set_step(told.step());
  concern.set_summary(fmt::format(
      "it has been stalled {}{}{}{}", others.empty() ? told.because() : told.says(),
      concern.has_step()
          ? (logs_steps ? " after step " : " after optimizer step ") + Grouped(concern.step())
          : "",
      why.empty() ? "" : ": ", why));
  return concern;
}

}  // namespace firstfault
