#include "agent/saved/flight_evidence.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "model/evidence.h"
#include "model/values.h"
#include "report/thresholds.h"
#include "rules/pattern.h"

namespace firstfault {
namespace {

using v1::Evidence;

// Hosts' clocks differ, and so do the times at which ranks make one call.
constexpr absl::Duration kDumpSlack = absl::Minutes(2);
// How long a job may take to end once it has timed out.
constexpr absl::Duration kDumpTeardown = absl::Minutes(20);
constexpr std::size_t kMostRuns = 64;
constexpr int kMostWithoutDump = 64;

const std::vector<std::uint32_t>* MembersOf(const FlightDump& dump, const std::string& name) {
  const auto group = dump.groups.find(name);
  return group == dump.groups.end() ? nullptr : group->second.members.get();
}

std::size_t WorldOf(const FlightDump& dump) {
  const std::vector<std::uint32_t>* world = MembersOf(dump, "0");
  return world == nullptr ? 0 : world->size();
}

// The dumps that one attempt of one job wrote.
struct DumpedRun {
  // Takes dumps latest first.
  bool Admits(const FlightDump& dump) const {
    const FlightDump& newest = *latest;
    if (by_rank.contains(dump.rank) || WorldOf(dump) != WorldOf(newest)) return false;
    // An earlier attempt made no call for a whole timeout before it ended.
    if (dump.last && *dump.last + std::min(dump.timeout, kDumpSlack) < first) return false;
    return std::ranges::none_of(dump.finished, [&](const FlightDump::Call& call) {
      const auto other = finished.find(KeyOf(dump, call));
      return other != finished.end() &&
             (other->second->operation != call.operation ||
              (call.operation == "ALLREDUCE" && other->second->elements != call.elements));
    });
  }

  void Add(const FlightDump& dump) {
    if (latest == nullptr) latest = &dump;
    by_rank[dump.rank] = &dump;
    first = std::min(first, dump.first.value_or(first));
    for (const FlightDump::Call& call : dump.finished) finished.emplace(KeyOf(dump, call), &call);
    if (dump.waits_in && (waiter == nullptr || dump.waits_in->made < waiter->waits_in->made))
      waiter = &dump;
  }

  using CallKey = std::tuple<std::string, const void*, std::int64_t>;
  static CallKey KeyOf(const FlightDump& dump, const FlightDump::Call& call) {
    return {call.group, MembersOf(dump, call.group), call.number};
  }

  std::map<std::uint32_t, const FlightDump*> by_rank;
  const FlightDump* latest = nullptr;
  // The first rank that began to wait, if any did.
  const FlightDump* waiter = nullptr;
  absl::Time first = absl::InfiniteFuture();
  std::map<CallKey, const FlightDump::Call*> finished;
};

// Latest first. A dump with no call has no time, so nothing ties it to a run.
std::vector<DumpedRun> RunsOf(std::vector<FlightDump>& dumps) {
  std::ranges::sort(dumps, std::greater(), [](auto& it) { return std::tie(it.last, it.path); });
  std::vector<DumpedRun> runs;
  for (const FlightDump& dump : dumps) {
    if (!dump.last) continue;
    const auto run = std::ranges::find_if(runs, [&](auto& it) { return it.Admits(dump); });
    if (run == runs.end() && runs.size() == kMostRuns) continue;
    (run == runs.end() ? runs.emplace_back() : *run).Add(dump);
  }
  return runs;
}

// Only a line's own time can rule it out. That may lack its zone, and PyTorch's lacks its year too.
bool MayBeAt(const v1::Cause& cause, absl::Time time) {
  static const Pattern kStamp(
      R"(\[[EWIF](?P<month>\d\d?)(?P<day>\d\d) (?P<hour>\d\d):(?P<minute>\d\d):)");
  const auto is_near = [&](absl::Time printed, bool zone_unknown) {
    return absl::AbsDuration(printed - time) <= (zone_unknown ? kAnyTimeZone : kDumpTeardown);
  };
  const v1::Sighting& seen = cause.seen();
  if (seen.has_printed_at()) return is_near(ToTime(seen.printed_at()), seen.zone_unknown());
  const auto year = absl::ToCivilYear(time, absl::UTCTimeZone()).year();
  for (const v1::Cause::Line& line : cause.evidence()) {
    const auto stamp = kStamp.Find(line.text());
    if (!stamp) continue;
    return std::ranges::any_of(std::array{year - 1, year, year + 1}, [&](auto it) {
      const absl::CivilMinute printed(it, *stamp->Number("month"), *stamp->Number("day"),
                                      *stamp->Number("hour"), *stamp->Number("minute"));
      return is_near(absl::FromCivil(printed, absl::UTCTimeZone()), true);
    });
  }
  return true;
}

bool IsAt(const Evidence& evidence, const v1::Sighting& seen) {
  return evidence.seen().line() == seen.line() && evidence.seen().path() == seen.path();
}

// The part with the cause's line, or else the one with the latest work.
const v1::Observation* AnchorIn(const LogsBesideDumps& logs) {
  const v1::Observation* anchor = nullptr;
  const auto order = [](const v1::Observation& part) {
    const v1::Run& run = part.stream().run();
    return std::tuple(run.scheduler_restart(), run.launcher_restart(), run.restart_in_log());
  };
  for (const v1::Observation& part : logs.observations) {
    const auto causes = [&](auto& it) { return IsAt(it, logs.report->cause().seen()); };
    if (logs.report->has_cause() && std::ranges::any_of(part.evidence(), causes)) return &part;
    if (anchor == nullptr || order(*anchor) < order(part)) anchor = &part;
  }
  return anchor;
}

// The collective in which the attempt's first rank timed out, if its lines number it.
std::optional<std::uint64_t> NumberInLog(const v1::Observation* anchor) {
  if (anchor == nullptr) return std::nullopt;
  const auto timeout = std::ranges::find_if(
      anchor->evidence(), [](const Evidence& it) { return it.collective().has_number(); });
  if (timeout == anchor->evidence().end()) return std::nullopt;
  return timeout->collective().number();
}

bool EndsTheLogs(const DumpedRun& run, const LogsBesideDumps& logs) {
  const v1::JobReport& report = *logs.report;
  const v1::Cause& cause = report.cause();
  const std::size_t world = WorldOf(*run.latest);
  if (run.waiter == nullptr ||
      (report.has_world_size() && world > 0 && report.world_size() != world))
    return false;
  const absl::Time since = run.waiter->waits_in->made;
  const absl::Time timed_out = since + run.waiter->timeout;
  const auto last_written_by = [&](absl::Time end) {
    return logs.modified && *logs.modified > since - kDumpTeardown && *logs.modified <= end;
  };
  if (report.outcome() == v1::NO_FAILURE_SEEN)
    return !report.progress().finished() && last_written_by(since + kDumpSlack);
  const bool may_have_hung =
      cause.kind() == v1::Cause::HANG || cause.kind() == v1::Cause::SCHEDULER || cause.has_doubt();
  if (report.outcome() != v1::FAILED || !may_have_hung || !MayBeAt(cause, timed_out)) return false;
  const std::optional<std::uint64_t> number = NumberInLog(AnchorIn(logs));
  if (!number) {
    const bool exact = cause.seen().has_printed_at() && !cause.seen().zone_unknown();
    return exact || last_written_by(timed_out + kDumpTeardown);
  }
  return std::ranges::any_of(run.by_rank, [&](const auto& it) {
    return it.second->waits_in && std::cmp_equal(it.second->waits_in->number, *number);
  });
}

class DumpTranslator {
 public:
  explicit DumpTranslator(const DumpedRun& run) : run_(run) {
    std::map<std::string_view, const void*> lists;
    for (const auto& [rank, dump] : run.by_rank) {
      for (const auto& [name, group] : dump->groups) {
        const void* list = group.members.get();
        if (list != nullptr && lists.emplace(name, list).first->second != list)
          shared_names_.insert(name);
      }
      if (dump->waits_in) awaited_groups_.insert(dump->waits_in->group);
    }
  }

  // `part` comes with its stream, and `seen` with the times that its evidence is to have.
  v1::Observation Translate(const FlightDump& dump, v1::Observation part, v1::Sighting seen) {
    seen.set_path(dump.path);
    seen.clear_line();
    part.set_source(dump.path);
    part.set_speaker(dump.rank);
    if (const std::size_t world = WorldOf(dump)) part.mutable_writer()->set_world_size(world);
    if (dump.waits_in) *part.add_evidence() = WaitOf(dump);
    for (const auto& [name, group] : dump.groups) {
      if (group.entered && awaited_groups_.contains(name))
        *part.add_evidence() = CountOf(dump, name, *group.entered);
    }
    for (Evidence& evidence : *part.mutable_evidence()) {
      evidence.set_kind(v1::Cause::HANG);
      *evidence.mutable_seen() = seen;
    }
    return part;
  }

 private:
  // The parts of a group that was split may all have one name.
  std::string GroupName(const FlightDump& dump, const std::string& name) const {
    const std::vector<std::uint32_t>* members = MembersOf(dump, name);
    if (members == nullptr || !shared_names_.contains(name)) return name;
    return fmt::format("{} (rank {}'s)", name, members->front());
  }

  static std::string InWords(const FlightDump::Call& call) {
    return fmt::format("{} {} of group {}{}{}", call.operation, call.number, call.group,
                       call.place.empty() ? "" : ", called at ", call.place);
  }

  const std::vector<std::uint32_t>& WithoutDump(const std::vector<std::uint32_t>* members) {
    const auto [known, added] = without_dump_.try_emplace(members);
    if (!added || members == nullptr) return known->second;
    for (const std::uint32_t rank : *members) {
      if (!run_.by_rank.contains(rank) && known->second.size() < kMostWithoutDump)
        known->second.push_back(rank);
    }
    return known->second;
  }

  Evidence WaitOf(const FlightDump& dump) {
    const FlightDump::Call& call = *dump.waits_in;
    Evidence wait;
    wait.set_row(kRecordedWaitRow);
    wait.set_role(Evidence::VICTIM);
    wait.set_error(v1::COLLECTIVE_TIMEOUT);
    wait.set_says("waits in a collective");
    wait.set_text("the first call that did not finish is " + InWords(call));
    Evidence::Collective& facts = *wait.mutable_collective();
    facts.set_group(GroupName(dump, call.group));
    facts.set_number(call.number);
    facts.set_operation(call.operation);
    facts.set_elements(call.elements);
    const auto& absent = dump.peers.empty() ? WithoutDump(MembersOf(dump, call.group)) : dump.peers;
    if (!IsSendOrReceive(facts) || !dump.peers.empty())
      facts.mutable_absent()->Assign(absent.begin(), absent.end());
    return wait;
  }

  Evidence CountOf(const FlightDump& dump, const std::string& group, std::int64_t entered) const {
    Evidence count;
    count.set_row(kRecordedCountRow);
    count.set_role(Evidence::DETAIL);
    count.set_text(dump.waits_in || dump.finished.empty()
                       ? fmt::format("it entered {} collectives of group {}", entered, group)
                       : "every call finished; the last collective was " +
                             InWords(dump.finished[0]));
    count.mutable_collective()->set_group(GroupName(dump, group));
    count.mutable_collective()->set_enqueued(entered);
    return count;
  }

  const DumpedRun& run_;
  std::set<std::string_view> shared_names_;
  std::set<std::string_view> awaited_groups_;
  std::map<const void*, std::vector<std::uint32_t>> without_dump_;
};

std::vector<v1::Observation> ObservationsOf(const DumpedRun& run,
                                            const std::optional<LogsBesideDumps>& logs) {
  // As part of the log that they were matched with, they fall into its attempt.
  v1::Observation blank;
  const v1::Observation* anchor = logs ? AnchorIn(*logs) : nullptr;
  if (anchor != nullptr) *blank.mutable_stream() = anchor->stream();
  blank.mutable_stream()->set_prefix("flight recorder");
  v1::Sighting seen = logs ? logs->report->cause().seen() : v1::Sighting();
  if (!logs) *seen.mutable_printed_at() = ToTimestamp(run.waiter->waits_in->made);

  DumpTranslator translator(run);
  std::vector<v1::Observation> observations;
  observations.reserve(run.by_rank.size());
  for (const auto& [rank, dump] : run.by_rank)
    observations.push_back(translator.Translate(*dump, blank, seen));
  return observations;
}

}  // namespace

FlightEvidence EvidenceFromDumps(std::vector<FlightDump> dumps,
                                 const std::optional<LogsBesideDumps>& logs) {
  const std::vector<DumpedRun> runs = RunsOf(dumps);
  const auto run =
      std::ranges::find_if(runs, [&](auto& it) { return !logs || EndsTheLogs(it, *logs); });
  FlightEvidence evidence;
  if (run != runs.end() && run->waiter != nullptr)
    evidence.observations = ObservationsOf(*run, logs);

  std::set<std::string_view> others;
  for (const FlightDump& dump : dumps) others.insert(dump.path);
  if (run != runs.end()) {
    for (const auto& [rank, dump] : run->by_rank) others.erase(dump->path);
  }
  if (others.empty()) return evidence;
  evidence.warnings.push_back(fmt::format(
      "passing over the flight recorder's {}{}: {}", *others.begin(),
      others.size() > 1 ? fmt::format(" and {} more", others.size() - 1) : "",
      run == runs.end() && logs
          ? "nothing shows that these logs end with that hang; decode the dumps alone to read them"
          : "it holds no call, or is from another job or an earlier attempt"));
  return evidence;
}

}  // namespace firstfault
