#include "report/cause/summary.h"

#include <fmt/core.h>

#include "base/printable.h"
#include "base/text.h"
#include "model/evidence.h"
#include "model/link.h"
#include "model/sites.h"
#include "report/attempts/members.h"
#include "report/cause/failure_names.h"

namespace firstfault {
namespace {

using v1::Cause;
using v1::Evidence;

// Those of unknown rank are most likely the ranked ones' own lines again.
std::string WhoOf(const Clue& clue, const Culprits& culprits) {
  std::vector<const Process*> processes;
  for (const Clue* culprit : culprits) {
    if (culprit->process->identity.rank) processes.push_back(culprit->process);
  }
  if (processes.size() > 1) {
    v1::Group group;
    NameMembers(processes, group);
    const auto ranks = std::span(group.ranks().data(), group.ranks_size());
    const auto there = [&](auto* it) { return it->identity.host == processes[0]->identity.host; };
    const bool one_host = group.hosts_size() == 1 && std::ranges::all_of(processes, there);
    return RanksInWords(ranks, 4) + (one_host ? " on " + group.hosts(0) : "");
  }
  Identity identity = (processes.empty() ? clue.process : processes[0])->identity;
  if (identity.rank) identity.local_rank.reset();
  if (identity.rank || identity.local_rank || !identity.prefix.empty()) return Who(identity);
  return identity.host.empty() ? "a process" : "a process on " + identity.host;
}

std::string Says(const Clue& clue) {
  if (IsAssertLine(clue)) {
    const v1::Finding finding = clue.process->Describe(clue.process->asserts[0]);
    if (finding.has_probe()) return finding.probe().says();
    const std::string& what = finding.has_message() ? finding.message() : finding.condition();
    return fmt::format("asserted at {}{}{}", SiteName(finding), what.empty() ? "" : ": ",
                       Printable(what, 120));
  }
  const std::string place = clue.evidence->impersonal() ? "" : PlaceOf(*clue.evidence);
  return clue.evidence->says() + (place.empty() ? "" : " (" + place + ")");
}

Culprits AlikeVictims(const Clue& victim, const Clues& clues) {
  Culprits alike;
  for (const Clue& clue : clues) {
    if (clue.role == Evidence::VICTIM && clue.evidence->row() == victim.evidence->row())
      alike.push_back(&clue);
  }
  return alike;
}

// Takes out the ranks that failed in another way than `shown`, so that no sentence is untrue of
// them.
Culprits TakeUnlike(const Clue& shown, Culprits& culprits) {
  const std::string manner = MannerOf(*shown.evidence);
  const auto alike = [&](const Clue* clue) {
    const std::string other = MannerOf(*clue->evidence);
    // One of the two may lack its place.
    return !IsRanked(clue) || other.starts_with(manner) || manner.starts_with(other);
  };
  const auto rest = std::ranges::stable_partition(culprits, alike);
  Culprits unlike(rest.begin(), rest.end());
  culprits.erase(rest.begin(), rest.end());
  return unlike;
}

std::string OwnSentence(const Clue& clue, Culprits culprits) {
  Culprits unlike = TakeUnlike(clue, culprits);
  std::string text = WhoOf(clue, culprits) + " " + Says(clue);
  if (unlike.empty()) return text;
  return fmt::format("{}; {} failed in another way", text, WhoOf(*unlike[0], unlike));
}

}  // namespace

std::string Summary(const Choice& choice, const Culprits& culprits, const Clues& clues,
                    std::optional<std::uint32_t> world_size) {
  const auto sentence = [&](const Clue& clue) {
    if (!clue.evidence->impersonal()) return OwnSentence(clue, culprits);
    return Says(clue) + (clue.host().empty() ? "" : fmt::format(", on {}", clue.host()));
  };
  // The probe's record, or an assert line, says more than the error that follows it.
  const Clue* best = &choice.clue;
  const auto weight = [](const Clue* clue) {
    return IsAssertLine(*clue) ? 1 + static_cast<int>(clue->process->asserts[0].site().has_probe())
                               : 0;
  };
  for (const Clue* culprit : culprits) {
    if (weight(culprit) > weight(best) ||
        (best->evidence->impersonal() && best->kind() == culprit->kind()))
      best = culprit;
  }
  std::string text = sentence(*best);
  const auto elsewhere = [&](const Clue* clue) {
    if (!IsAssertLine(*clue) || !IsAssertLine(*best)) return false;
    const v1::Finding& site = clue->process->asserts[0].site();
    const v1::Finding& shown = best->process->asserts[0].site();
    return site.has_probe() == shown.has_probe() &&
           (site.message() != shown.message() || Compare(site, shown) == Kinship::kUnrelated);
  };
  if (best->role == Evidence::VICTIM && !best->evidence->impersonal()) {
    text = WhoOf(*best, AlikeVictims(*best, clues)) + " " + Says(*best);
  } else if (std::ranges::any_of(culprits, elsewhere)) {
    const std::size_t ranks = std::ranges::count_if(culprits, IsRanked);
    const std::string how_many = ranks < 2    ? Count(culprits.size(), "process")
                                 : world_size ? fmt::format("{} of {} ranks", ranks, *world_size)
                                              : Count(ranks, "rank");
    const std::string says = Says(*best);
    text = fmt::format(
        "{} asserted, among them {} {}", how_many, WhoOf(*best, {}),
        says.starts_with("asserted ") ? says.substr(says.find(' ') + 1) : "that " + says);
  }
  if (choice.reason) {
    text = fmt::format("{}; {}", sentence(*choice.reason), text);
  } else if (best->evidence->impersonal() && !culprits.empty()) {
    text = fmt::format("{}; {}", text, sentence(*culprits[0]));
  }
  const auto detail = std::ranges::find_if(clues, [&](const Clue& clue) {
    if (clue.evidence->role() != Evidence::DETAIL || clue.kind() == Cause::HANG || clue.logged() ||
        clue.evidence->says().empty() || Contains(text, clue.evidence->text()))
      return false;
    return clue.kind() == best->kind() ||
           (clue.evidence->row() == kLastErrorRow && best->ExplainedBy(Cause::NETWORK));
  });
  return detail == clues.end() ? text : text + " " + detail->evidence->says();
}

void ShowFailure(const Choice& choice, const Culprits& culprits, Cause& cause) {
  // Evidence may come from any agent, and a page makes a link of this.
  for (const Clue* clue : {&choice.clue, &choice.deepest()}) {
    if (IsWebLink(clue->evidence->url())) cause.set_url(clue->evidence->url());
  }
  const Evidence* shown = choice.clue.evidence;
  if (shown->role() == Evidence::EXIT || (shown->impersonal() && !shown->context().empty())) {
    *cause.mutable_last_lines() = shown->context();
    return;
  }
  // An assert line has no traceback, but the error that followed it has.
  for (const Clue* clue : culprits) {
    const Evidence* error = clue->process->failure_error();
    if (IsAssertLine(choice.clue) && error != nullptr && shown->text().empty()) shown = error;
  }
  if (shown->has_message() || shown->has_frame() || shown->row() == kExceptionRow)
    cause.set_message(shown->has_message() ? shown->message() : shown->text());
  *cause.mutable_traceback() = shown->traceback();
}

}  // namespace firstfault
