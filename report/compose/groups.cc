#include "report/compose/groups.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "model/evidence.h"
#include "model/limits.h"
#include "model/sites.h"
#include "report/attempts/members.h"
#include "report/words/order.h"

namespace firstfault {
namespace {

constexpr int kTimelineLength = 100;
// So many groups have their exceptions whole.
constexpr int kWholeGroups = 16;

using Groups = google::protobuf::RepeatedPtrField<v1::Group>;

// One process's part in a group: a site or an error.
struct Member {
  const Process* process;
  const SiteSightings* site;
  const v1::Evidence* error;
  int group = 0;

  const v1::Sighting& seen() const { return site != nullptr ? site->seen() : error->seen(); }

  using Key = std::tuple<int, SiteKey, std::string>;
  Key key() const {
    if (site != nullptr) return {-1, KeyOfSite(site->site()), ""};
    if (error->has_error()) return {error->error(), {}, ""};
    return {0, {error->row(), IsSurvived(*error), error->signature()}, MannerOf(*error)};
  }
};

void AddError(const Member& member, Groups& groups) {
  const v1::Evidence& evidence = *member.error;
  v1::Group& group = *groups.Add();
  v1::HostError& error = *group.mutable_error() = member.process->Describe(evidence);
  if (!evidence.advice().empty()) group.set_advice(evidence.advice());
  if (groups.size() > kWholeGroups) return;
  if (evidence.has_message()) error.set_message(evidence.message());
  *error.mutable_traceback() = evidence.traceback();
}

// Sorts `members`, and notes each one's group.
void Fold(std::vector<Member>& members, Groups& groups) {
  SortEarliestFirst(members, [](const Member& member) -> auto& { return member.seen(); });
  // An assert line says more than an error, so those groups lead. One process's many sites must not
  // push another's first off the screen.
  std::ranges::stable_sort(members, {}, [](const Member& member) {
    const std::vector<SiteSightings>& asserts = member.process->asserts;
    if (member.site == nullptr)
      return member.process->at_fault ? 1 : IsSurvived(*member.error) ? 4 : 2;
    return asserts.empty() || member.site == &asserts.front() ? 0 : 3;
  });
  absl::flat_hash_map<Member::Key, int> index;
  std::vector<std::vector<const Process*>> processes;
  for (Member& member : members) {
    const auto [entry, added] = index.try_emplace(member.key(), groups.size());
    member.group = entry->second;
    if (added && member.site != nullptr) {
      *groups.Add()->mutable_finding() = member.process->Describe(*member.site);
    } else if (added) {
      AddError(member, groups);
    }
    processes.resize(groups.size());
    processes[member.group].push_back(member.process);
  }
  for (int i = 0; i < groups.size(); ++i) NameMembers(processes[i], groups[i]);
}

void AddTimeline(std::vector<Member> failures, v1::JobReport& report) {
  std::erase_if(failures, [](const Member& member) {
    const std::vector<SiteSightings>& asserts = member.process->asserts;
    return !asserts.empty() && member.site != &asserts.front();
  });
  SortEarliestFirst(failures,
                    [](const Member& member) -> auto& { return member.process->onset(); });
  for (const Member& member : failures) {
    if (report.timeline_size() == kTimelineLength) break;
    v1::Onset& onset = *report.add_timeline();
    onset.set_who(Who(member.process->identity));
    if (member.process->identity.rank) onset.set_rank(*member.process->identity.rank);
    onset.set_group(member.group);
    *onset.mutable_seen() = member.process->onset();
  }
}

// Where ranks share a console, the assert lines name no rank and the ranks' errors name no site.
// If there is only one site, they are one failure.
void GiveSiteToRanks(std::vector<Member>& failures) {
  const auto unranked = [](const Member& member) {
    return !member.process->identity.rank && !member.process->identity.local_rank;
  };
  const auto owns_up = [&](const Member& member) {
    return !unranked(member) && member.error != nullptr &&
           member.error->error() == v1::DEVICE_ASSERT;
  };
  if (std::ranges::all_of(failures, unranked)) return;
  // The same errors again, with no prefix.
  std::erase_if(failures, [&](const Member& member) {
    return member.process->shared && member.site == nullptr;
  });
  if (std::ranges::none_of(failures, owns_up)) return;
  const auto lines = std::ranges::find_if(failures, unranked);
  if (std::ranges::count_if(failures, unranked) != 1 || lines->site == nullptr ||
      !lines->process->shared)
    return;
  const SiteSightings* site = lines->site;
  failures.erase(lines);
  SortEarliestFirst(failures, [](const Member& member) -> auto& { return member.seen(); });
  for (Member& member : failures) {
    if (owns_up(member)) member.site = site;
  }
}

}  // namespace

void AddGroups(std::span<const Process* const> processes, v1::JobReport& report) {
  std::vector<Member> failures;
  std::vector<Member> victims;
  std::vector<Member> others;
  std::vector<Member> warnings;
  for (const Process* process : processes) {
    for (const SiteSightings& site : process->asserts)
      failures.push_back({process, &site, nullptr});
    for (const SiteSightings& site : process->warnings)
      warnings.push_back({process, &site, nullptr});
    if (process->failed() && process->asserts.empty()) {
      failures.push_back({process, nullptr, process->failure_error()});
    }
    if (process->victim()) victims.push_back({process, nullptr, process->errors.front()});
    if (process->other_failure != nullptr)
      others.push_back({process, nullptr, process->other_failure});

    if (!process->identity.rank) continue;
    if (process->failed()) report.add_failed_ranks(*process->identity.rank);
    if (process->victim()) report.add_victim_ranks(*process->identity.rank);
  }
  std::ranges::sort(*report.mutable_failed_ranks());
  std::ranges::sort(*report.mutable_victim_ranks());
  GiveSiteToRanks(failures);
  Fold(failures, *report.mutable_failures());
  Fold(victims, *report.mutable_victims());
  Fold(others, *report.mutable_other_groups());
  Fold(warnings, *report.mutable_warning_groups());
  AddTimeline(std::move(failures), report);
}

}  // namespace firstfault
