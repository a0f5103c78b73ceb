#include "agent/saved/flight_dump.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "agent/find/file_names.h"
#include "agent/saved/pickle.h"
#include "base/text.h"
#include "decoder/formats/traceback.h"
#include "model/limits.h"
#include "rules/pattern.h"

namespace firstfault {
namespace {

using Pickled = Pickle::Value;

constexpr std::size_t kMostDumpGroups = 1024;
constexpr std::size_t kMostDumpEntries = 200'000;
// Of a list of frames, of tensors or of dimensions.
constexpr std::size_t kMostItemsRead = 64;
constexpr std::size_t kFinishedKept = 8;

std::string_view Brief(Pickled value) { return value.text().substr(0, limits::kPrefixBytes); }

std::string GroupOfEntry(Pickled entry) { return ToField(Brief(entry.Find("process_group")[0])); }

// "send 0->1" from "nccl:send 0->1".
std::string_view CallName(Pickled entry) {
  const std::string_view name = Brief(entry.Find("profiling_name"));
  return name.substr(name.find(':') + 1);
}

bool IsBetweenTwo(Pickled entry) {
  const std::string_view name = CallName(entry);
  return name.starts_with("send") || name.starts_with("recv") || entry.Find("is_p2p").number() == 1;
}

std::int64_t NumberOfEntry(Pickled entry) {
  return entry.Find("collective_seq_id").number().value_or(0);
}

absl::Time TimeOfEntry(Pickled entry) {
  return absl::FromUnixNanos(entry.Find("time_created_ns").number().value_or(0));
}

// Gloo has no events by which a call could be seen to complete.
bool SaysFinished(Pickled entry) {
  const bool gloo = entry.Find("profiling_name").text().starts_with("gloo:");
  return entry.Find("state").text() == "completed" || (gloo && entry.Find("retired").number() == 1);
}

std::string OwnPlace(Pickled frames) {
  for (std::size_t i = 0; i < std::min(frames.size(), kMostItemsRead); ++i) {
    const FrameText frame{Brief(frames[i].Find("filename")), 0, ""};
    if (frame.file.ends_with(".py") && !IsLibrary(frame)) {
      return ToField(
          fmt::format("{}:{}", BaseName(frame.file), frames[i].Find("line").number().value_or(0)));
    }
  }
  return "";
}

FlightDump::Call CallOf(Pickled entry) {
  const std::string_view name = CallName(entry);
  FlightDump::Call call{
      .group = GroupOfEntry(entry),
      .number = IsBetweenTwo(entry) ? entry.Find("p2p_seq_id").number().value_or(0)
                                    : NumberOfEntry(entry),
      .operation = absl::StrReplaceAll(
          absl::AsciiStrToUpper(ToField(name.substr(0, name.find(' ')))),
          {{"ALL_REDUCE_BARRIER", "BARRIER"}, {"ALL_TO_ALL", "ALLTOALL"}, {"ALL_", "ALL"}}),
      .made = TimeOfEntry(entry),
      .place = OwnPlace(entry.Find("frames"))};
  const Pickled tensors = entry.Find("input_sizes");
  for (std::size_t i = 0; i < std::min(tensors.size(), kMostItemsRead); ++i) {
    std::uint64_t elements = 1;
    for (std::size_t j = 0; j < std::min(tensors[i].size(), kMostItemsRead); ++j)
      elements *= static_cast<std::uint64_t>(tensors[i][j].number().value_or(0));
    call.elements += elements;
  }
  return call;
}

// A send or a receive names both its ends by their places in the group.
void AddPeer(Pickled entry, FlightDump& dump) {
  static const Pattern kEnds(R"((?P<own>\d+)(?:->|<-)(?P<peer>\d+)$)");
  const auto ends = kEnds.Find(CallName(entry));
  const auto group = dump.groups.find(GroupOfEntry(entry));
  if (!ends || group == dump.groups.end() || group->second.members == nullptr) return;
  const std::vector<std::uint32_t>& members = *group->second.members;
  const std::size_t own = ends->Number("own").value_or(members.size());
  const std::size_t peer = ends->Number("peer").value_or(members.size());
  if (std::max(own, peer) < members.size() && members[own] == dump.rank)
    dump.peers.push_back(members[peer]);
}

// The places of the entries that have not finished, earliest first. The calls of a batch or of a
// captured graph are never marked, so a later call that had to follow them speaks for them.
std::vector<std::size_t> Unfinished(Pickled entries, FlightDump& dump) {
  std::vector<std::size_t> unfinished;
  std::set<std::string> past_collectives;
  std::set<std::string> past_batches;
  for (std::size_t i = entries.size(); i-- > 0;) {
    const Pickled entry = entries[i];
    const std::string group = GroupOfEntry(entry);
    const bool pair = IsBetweenTwo(entry);
    const bool batch = CallName(entry) == "coalesced";
    if (!SaysFinished(entry)) {
      if (!past_batches.contains(group) && (pair || !past_collectives.contains(group)))
        unfinished.push_back(i);
    } else if (batch || !pair) {
      (batch ? past_batches : past_collectives).insert(group);
      if (!batch && dump.finished.size() < kFinishedKept) dump.finished.push_back(CallOf(entry));
    }
  }
  std::ranges::reverse(unfinished);
  return unfinished;
}

void AddWait(Pickled entries, FlightDump& dump) {
  const std::vector<std::size_t> unfinished = Unfinished(entries, dump);
  if (unfinished.empty()) return;
  dump.waits_in = CallOf(entries[unfinished[0]]);
  for (std::size_t i = 0; i < std::min(unfinished.size(), kMostItemsRead); ++i) {
    const Pickled entry = entries[unfinished[i]];
    const FlightDump::Call call = CallOf(entry);
    if (!IsBetweenTwo(entry) || call.group != dump.waits_in->group ||
        call.number != dump.waits_in->number) {
      return;
    }
    AddPeer(entry, dump);
  }
}

void AddCounts(Pickled root, FlightDump& dump) {
  const Pickled entries = root.Find("entries");
  const Pickled status = root.Find("pg_status");
  // Unless older calls have made way, a group with no entry has had no call.
  const bool whole = entries[0].Find("record_id").number() == 0;
  for (auto& [name, group] : dump.groups) {
    if (whole) group.entered = 0;
  }
  for (std::size_t i = 0; i < entries.size() && dump.groups.size() <= kMostDumpGroups; ++i) {
    std::optional<std::int64_t>& entered = dump.groups[GroupOfEntry(entries[i])].entered;
    entered = std::max(entered.value_or(0), NumberOfEntry(entries[i]));
  }
  // The status numbers groups in the order in which this rank joined them, so only the first is
  // sure.
  const auto enqueued = status.Find("0").Find("last_enqueued_collective").number();
  if (const auto world = dump.groups.find("0"); world != dump.groups.end()) {
    if (!world->second.entered) world->second.entered = enqueued;
  }
}

}  // namespace

bool LooksLikeFlightDump(std::string_view start) {
  const bool pickle = start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
  return pickle && (Contains(start, "pg_config") || Contains(start, "profiling_name"));
}

// Takes "[0, 1, 2, 3]".
FlightDump::Members FlightDumpReader::MembersFrom(std::string_view list) {
  const std::string digest = Digest(list);
  const std::lock_guard lock(mutex_);
  const auto [known, added] = members_.try_emplace(digest);
  if (!added) return known->second;
  std::vector<std::uint32_t> ranks;
  for (const absl::string_view word : absl::StrSplit(absl::string_view(list.data(), list.size()),
                                                     absl::ByAnyChar("[], "), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(word, &ranks.emplace_back())) return nullptr;
  }
  std::ranges::sort(ranks);
  if (!ranks.empty())
    known->second = std::make_shared<std::vector<std::uint32_t>>(std::move(ranks));
  return known->second;
}

absl::StatusOr<FlightDump> FlightDumpReader::Read(const std::string& path, std::string_view bytes) {
  static const Pattern kRank(R"((?:^|\D)(?P<rank>\d{1,6})(?:\.[a-z]+)*$)");
  const absl::StatusOr<Pickle> pickle = Pickle::Parse(bytes);
  if (!pickle.ok()) return pickle.status();
  const auto name = kRank.Find(BaseName(path));
  if (!name) return absl::InvalidArgumentError("its name does not end with its rank");
  const Pickled entries = pickle->root().Find("entries");
  const Pickled groups = pickle->root().Find("pg_config");
  if (entries.size() > kMostDumpEntries)
    return absl::InvalidArgumentError("it has over 200,000 calls");

  FlightDump dump{.path = ToField(path), .rank = *name->Number("rank")};
  // One long list may be referred to many times.
  std::size_t list_bytes = 0;
  for (std::size_t i = 0; i < std::min(groups.size(), kMostDumpGroups); ++i) {
    const std::string_view list = groups[i].Find("ranks").text();
    list_bytes += list.size();
    if (list_bytes > Pickle::kMostBytes) break;
    FlightDump::Members members = MembersFrom(list);
    const std::string group = ToField(Brief(groups[i].Find("name")));
    if (members == nullptr || std::ranges::binary_search(*members, dump.rank)) {
      dump.groups[group].members = std::move(members);
    } else if (group == "0") {
      return absl::InvalidArgumentError("the number that ends its name is no rank of its job");
    }
  }
  AddCounts(pickle->root(), dump);
  AddWait(entries, dump);
  if (entries.size() == 0) return dump;
  const Pickled last = entries[entries.size() - 1];
  dump.first = TimeOfEntry(entries[0]);
  dump.last = TimeOfEntry(last);
  if (const auto timeout = last.Find("timeout_ms").number())
    dump.timeout = absl::Milliseconds(*timeout);
  return dump;
}

}  // namespace firstfault
