#include "report/cause/verdict.h"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "model/cause.h"
#include "model/evidence.h"
#include "report/cause/culprits.h"
#include "report/cause/failure_names.h"
#include "report/cause/hang.h"
#include "report/cause/hosts.h"
#include "report/cause/kernel_lines.h"
#include "report/cause/reason.h"
#include "report/cause/summary.h"
#include "report/thresholds.h"

namespace firstfault {
namespace {

using v1::Cause;
using v1::Evidence;

constexpr int kMostLines = 5;

void AddLine(const Clue& clue, Cause& cause) {
  const auto same = [&](const Cause::Line& line) {
    return line.line() == clue.seen->line() && line.path() == clue.seen->path();
  };
  if (cause.evidence_size() == kMostLines || std::ranges::any_of(cause.evidence(), same)) return;
  Cause::Line& line = *cause.add_evidence();
  line.set_path(clue.seen->path());
  line.set_line(clue.seen->line());
  line.set_text(clue.evidence->text());
  if (!IsAssertLine(clue)) return;
  const v1::Finding& site = clue.process->asserts[0].site();
  line.set_text(fmt::format("{}: {}", SiteName(site),
                            site.has_condition() ? site.condition() : site.message()));
}

// The causing line, its reason, the rest of its chain of exceptions, its Xid and how its process
// ended.
void AddLines(const Choice& choice, const Culprits& culprits, const Clues& clues, Cause& cause) {
  AddLine(choice.deepest(), cause);
  AddLine(choice.clue, cause);
  const auto ranked = std::ranges::find_if(culprits, IsRanked);
  if (ranked != culprits.end()) AddLine(**ranked, cause);
  for (const Clue& clue : clues) {
    const bool own = clue.process == choice.clue.process && clue.role == Evidence::AFTERMATH &&
                     clue.evidence->role() == Evidence::AFTERMATH &&
                     !choice.clue.evidence->impersonal() && !IsGpuKind(cause.kind());
    const bool detail = clue.role == Evidence::DETAIL && clue.kind() == cause.kind() &&
                        clue.kind() != Cause::HANG && !clue.evidence->has_exit_code();
    // An Xid names the GPU, which a process's own error does not.
    const bool xid = clue.role == Evidence::FAILURE && clue.evidence->has_gpu() &&
                     IsGpuKind(cause.kind()) && MayCoincide(clue, choice.clue);
    if (own || detail || xid) AddLine(clue, cause);
  }
}

// A scheduler may list its failed nodes on one line, or on several.
void NameFailedNodes(const Clue& stop, const Clues& clues, Cause& cause) {
  std::set<std::string> hosts;
  for (const Clue& clue : clues) {
    if (clue.evidence->row() != stop.evidence->row()) continue;
    for (std::string& host : HostsInList(clue.host())) hosts.insert(std::move(host));
  }
  cause.mutable_hosts()->Assign(hosts.begin(), hosts.end());
}

void NameCulprits(const Choice& choice, const Culprits& culprits, Cause& cause) {
  std::set<std::uint32_t> ranks;
  std::set<std::string_view> hosts;
  for (const Clue* culprit : culprits) {
    if (const auto rank = culprit->process->identity.rank) ranks.insert(*rank);
    hosts.insert(culprit->host());
  }
  const Clue& deepest = choice.deepest();
  if (deepest.evidence->impersonal() && !choice.thin && deepest.kind() != Cause::NETWORK) {
    const bool one_rank =
        deepest.evidence->has_gpu() && deepest.process->identity.rank && ranks.empty();
    if (one_rank) ranks.insert(*deepest.process->identity.rank);
    const bool stop_names_printer =
        deepest.role == Evidence::STOP && deepest.kind() != Cause::SCHEDULER;
    hosts.erase("");
    if (hosts.empty() && !stop_names_printer) hosts.insert(deepest.host());
  }
  // A death with no reason may still have a known place.
  if (choice.thin && deepest.evidence->impersonal())
    hosts.insert(deepest.evidence->has_exit_code() ? OnlyHostOf(deepest) : deepest.host());
  hosts.erase("");
  cause.mutable_ranks()->Assign(ranks.begin(), ranks.end());
  for (const std::string_view host : hosts) cause.add_hosts(std::string(host));
}

// NCCL's RAS report numbers the ranks of each communicator afresh, so only its host is certain.
void AddRasReport(const Clues& clues, Cause& cause) {
  std::uint64_t most = 0;
  for (const Clue& clue : clues) {
    if (clue.evidence->impersonal()) most = std::max(most, clue.evidence->collective().number());
  }
  const auto odd = std::ranges::find_if(clues, [&](const Clue& clue) {
    const Evidence::Collective& facts = clue.evidence->collective();
    return clue.kind() == Cause::HANG && clue.evidence->impersonal() && !clue.host().empty() &&
           (!facts.has_enqueued() || std::cmp_less(facts.enqueued(), most));
  });
  if (odd == clues.end() || odd->role != Evidence::DETAIL) return;
  cause.set_summary(
      fmt::format("{}; {}, on {}", cause.summary(), odd->evidence->says(), odd->host()));
  cause.add_hosts(std::string(odd->host()));
  cause.clear_doubt();
  AddLine(*odd, cause);
}

void AddHang(const Clues& clues, std::vector<Process>& processes,
             std::optional<std::uint32_t> world_size, AttemptVerdict& verdict) {
  Hang hang = ExplainHang(clues, world_size);
  Cause& cause = *verdict.cause;
  cause.mutable_ranks()->Assign(hang.ranks.begin(), hang.ranks.end());
  std::set<std::string_view> hosts;
  for (Process& process : processes) {
    const std::optional<std::uint32_t> rank = process.identity.rank;
    if (!rank || !std::ranges::binary_search(hang.ranks, *rank)) continue;
    process.at_fault = true;
    if (!process.identity.host.empty()) hosts.insert(process.identity.host);
  }
  for (const std::string_view host : hosts) cause.add_hosts(std::string(host));
  if (!hang.summary.empty()) cause.set_summary(hang.summary);
  if (!hang.proof.empty()) {
    const auto lines = std::exchange(*cause.mutable_evidence(), {});
    for (const Clue* clue : hang.proof) AddLine(*clue, cause);
    if (hang.proof.size() == 1 && lines[0].line() != cause.evidence(0).line())
      *cause.add_evidence() = lines[0];
  }
  const auto preparation = std::ranges::find_if(clues, [](const Clue& clue) {
    return clue.kind() == Cause::HANG && clue.role != Evidence::FAILURE &&
           clue.evidence->action() == Cause::FIX;
  });
  if (hang.mismatch) {
    cause.set_reason("collective-mismatch");
    verdict.Overrule(Cause::FIX, "the ranks called different collectives, and will do so again",
                     "find the branch that not every rank takes, or the tensor whose size differs");
  } else if (preparation != clues.end()) {
    cause.set_reason("slow-preparation");
    verdict.Overrule(Cause::FIX, preparation->evidence->because(), preparation->evidence->advice());
  } else if (!hang.ranks.empty()) {
    if (verdict.advice.empty())
      verdict.advice = "find what kept it: loading data, a checkpoint, or work that only it does";
  } else if (cause.action() != Cause::FIX) {
    cause.set_doubt("nothing here proves which rank was waited for");
  }
  if (hang.ranks.empty() && !hang.mismatch) AddRasReport(clues, cause);
  verdict.step = hang.number;
  verdict.waits = std::move(hang.waits);
  verdict.stacks = std::move(hang.stacks);
}

Cause CauseOf(const Choice& choice, const Culprits& culprits, const Clues& clues,
              std::optional<std::uint32_t> world_size) {
  const Clue& deepest = choice.deepest();
  Cause cause;
  cause.set_kind(deepest.kind());
  cause.set_summary(Summary(choice, culprits, clues, world_size));
  cause.set_signature(IsAssertLine(deepest) ? SignatureOf(deepest.process->asserts[0].site())
                                            : SignatureOf(*deepest.evidence));
  cause.set_attempt(deepest.process->attempt);
  *cause.mutable_seen() = *choice.clue.seen;
  // Code may print a traceback that looks uncaught, and go on.
  cause.set_confirmed(choice.borne_out ||
                      (!deepest.logged() && deepest.kind() != Cause::EXCEPTION));
  if (!choice.doubt.empty()) cause.set_doubt(choice.doubt);
  ShowFailure(choice, culprits, cause);
  NameCulprits(choice, culprits, cause);
  if (deepest.kind() == Cause::SCHEDULER) NameFailedNodes(deepest, clues, cause);
  AddLines(choice, culprits, clues, cause);
  return cause;
}

// The program's last words are often on stdout, and its launcher's on stderr.
void AddLastLinesOfPair(const Clue& exit, std::span<const Process> processes, Cause& cause) {
  const auto& own = exit.process->observations;
  std::vector<const v1::Observation*> found;
  for (const Process& process : processes) {
    for (const v1::Observation* part : process.observations) {
      const auto same_log = [&](auto* it) { return it->stream().log() == part->stream().log(); };
      if (!part->last_lines().empty() && (own.empty() || std::ranges::any_of(own, same_log)))
        found.push_back(part);
    }
  }
  if (found.size() == 1) cause.mutable_last_lines()->MergeFrom(found[0]->last_lines());
}

// Gives each process that met no GPU failure the one failure that the report shows for it.
void ChooseOtherFailures(const Clues& all, const Clues& live, const std::optional<Choice>& choice,
                         const Culprits& culprits, std::vector<Process>& processes) {
  const auto show = [&](const Clue& clue, bool at_fault) {
    Process& process = processes[clue.process - processes.data()];
    process.at_fault |= at_fault && !clue.evidence->impersonal();
    if (process.failed() || clue.evidence->has_error() || process.other_failure != nullptr) return;
    if (process.victim() && !clue.evidence->impersonal()) return;
    process.other_failure = clue.evidence;
  };
  const bool ranked = std::ranges::any_of(culprits, [](auto* it) {
    return it->process->identity.rank && !IsWorkerExit(*it->evidence);
  });
  const auto repeats = [&](const Clue& clue) {
    const Identity& identity = clue.process->identity;
    return ranked && !identity.rank && !identity.local_rank && clue.kind() == choice->clue.kind();
  };
  for (const Clue* clue : culprits) {
    if (clue->role == Evidence::FAILURE && !repeats(*clue)) show(*clue, true);
  }
  if (choice && !repeats(choice->clue)) show(choice->clue, choice->clue.role == Evidence::FAILURE);
  for (const Clue& clue : live) {
    if (clue.role == Evidence::FAILURE && !clue.evidence->impersonal() && !repeats(clue))
      show(clue, false);
  }
  for (auto clue = all.rbegin(); clue != all.rend(); ++clue) {
    if (clue->role == Evidence::FAILURE && IsSurvived(*clue->evidence)) show(*clue, false);
  }
}

void NoteWork(std::span<const v1::Observation* const> works, AttemptVerdict& verdict) {
  for (const v1::Observation* part : works) {
    const v1::Work& work = part->work();
    const v1::WorkTally& tally = work.tally();
    verdict.cut_short |= work.in_traceback() && !work.ended();
    verdict.working |= work.opening() == v1::Work::WORK_AGAIN ||
                       work.opening() == v1::Work::FIRST_LINES_AGAIN || tally.finished() ||
                       tally.steps() + tally.other_work() >= kFewSteps;
  }
}

// An exit status of 0 outweighs a traceback, but a script can hide its command's status.
void WeighExitStatus(const Clues& clues, std::optional<Choice>& choice, AttemptVerdict& verdict) {
  bool relaunched = false;
  bool ended_badly = false;
  for (const Clue& clue : clues) {
    const Evidence& evidence = *clue.evidence;
    verdict.cut_short |= evidence.row() == kCutTracebackRow;
    verdict.working |= clue.role == Evidence::RESTART;
    verdict.exited_well |= evidence.row() == kJobExitRow && evidence.exit_code() == 0;
    if (evidence.exit_code() == 0 && clue.kind() != Cause::SCHEDULER) continue;
    (IsFirstWord(evidence) ? relaunched : ended_badly) = true;
  }
  // A job that is ended for hanging may save a checkpoint and exit with 0.
  if (std::ranges::any_of(clues, [](auto& it) { return it.evidence->row() == kEndedByWrapperRow; }))
    verdict.exited_well = false;
  if (!verdict.exited_well || !choice || verdict.recovered) return;
  if (!ended_badly && relaunched) {
    verdict.recovered = true;
  } else if (ended_badly || IsGpuFailure(*choice->clue.evidence)) {
    choice->doubt = "the job exited with status 0 all the same";
  } else {
    choice.reset();
  }
}

}  // namespace

AttemptVerdict JudgeAttempt(GatheredAttempt& attempt, std::optional<std::uint32_t> world_size) {
  std::vector<Process>& processes = attempt.processes;
  AttemptVerdict verdict;
  NoteWork(attempt.works, verdict);
  Clues all = CluesOf(processes);
  DropStrayKernelLines(attempt.works, all);
  Clues clues = all;
  // An assert that the job got past is its cause only if it has no other.
  const bool got_past = std::erase_if(clues, [](const Clue& clue) {
                          return clue.process->got_past_gpu_failure && IsGpuFailure(*clue.evidence);
                        }) > 0;
  std::optional<Choice> choice = Choose(clues);
  if (!choice && got_past) {
    choice = Choose(clues = all);
    verdict.recovered = true;
  }
  WeighExitStatus(clues, choice, verdict);
  const Culprits culprits = choice ? CulpritsOf(*choice, clues) : Culprits();
  if (choice) {
    verdict.cause = CauseOf(*choice, culprits, clues, world_size);
    if (choice->thin) AddLastLinesOfPair(choice->clue, processes, *verdict.cause);
    AddReason(*choice, clues, verdict);
    CompareHosts(*choice, culprits, clues, *verdict.cause);
    DoubtUnknownHost(*choice, clues, *verdict.cause);
    if (choice->clue.evidence->has_step()) verdict.step = choice->clue.evidence->step();
    if (verdict.cause->kind() == Cause::HANG) AddHang(clues, processes, world_size, verdict);
  }
  ChooseOtherFailures(all, clues, choice, culprits, processes);
  for (Process& process : processes) {
    const std::string& host = process.identity.host;
    verdict.several_hosts |= !host.empty() && choice && verdict.cause->hosts_size() == 1 &&
                             verdict.cause->hosts(0) != host;
    // A warning of a lost peer makes a victim only where something failed.
    if (!choice)
      process.errors.erase(std::remove_if(process.errors.begin(), process.errors.end(),
                                          [](auto* it) { return IsSurvived(*it); }),
                           process.errors.end());
  }
  return verdict;
}

}  // namespace firstfault
