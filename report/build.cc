#include "report/build.h"

#include <algorithm>
#include <limits>

#include "model/evidence.h"
#include "model/values.h"
#include "report/attempts/gather.h"
#include "report/cause/with_progress.h"
#include "report/compose/about_rank.h"
#include "report/compose/conclusions.h"
#include "report/compose/coverage.h"
#include "report/compose/groups.h"
#include "report/progress/running.h"
#include "report/render/captions.h"
#include "report/words/order.h"

namespace firstfault {
namespace {

// A larger claim comes from a damaged line, and would make a list of that many silent ranks.
constexpr std::uint32_t kLargestWorld = 1 << 22;

template <class Labels>
void AddLabels(const Labels& labels, v1::JobReport& report) {
  for (const auto& [name, value] : labels) {
    std::string& kept = (*report.mutable_labels())[name];
    if (value > kept) kept = value;
  }
}

void AddTotals(std::span<const v1::Observation> observations,
               std::span<const v1::AgentCoverage> agents, v1::JobReport& report) {
  std::uint32_t world_size = 0;
  std::uint32_t highest_rank = 0;
  for (const v1::Observation& part : observations) {
    report.set_torn_lines(SaturatingSum(report.torn_lines(), part.torn_lines()));
    report.set_lines_left_out(SaturatingSum(report.lines_left_out(), part.lines_left_out()));
    world_size = std::max(world_size, part.writer().world_size());
    highest_rank = std::max({highest_rank, part.speaker(), part.writer().rank()});
    AddLabels(part.labels(), report);
  }
  for (const v1::AgentCoverage& agent : agents) {
    world_size = std::max(world_size, agent.job().world_size());
    AddLabels(agent.job().labels(), report);
  }
  if (world_size > highest_rank && world_size <= kLargestWorld) report.set_world_size(world_size);
}

std::optional<std::uint32_t> WorldSizeOf(const v1::JobReport& report) {
  return report.has_world_size() ? std::optional(report.world_size()) : std::nullopt;
}

void AddAttempt(std::uint32_t number, std::span<const Process> processes,
                const AttemptVerdict& verdict, bool follows_failure, bool running,
                v1::JobReport& report) {
  v1::Attempt& attempt = *report.add_attempts();
  attempt.set_attempt(number);
  attempt.set_verdict(Headline(processes, verdict, WorldSizeOf(report), follows_failure, running));
  attempt.set_failed_processes(CountFailed(processes));
  if (verdict.cause) *attempt.mutable_cause() = *verdict.cause;
  if (verdict.progress) *attempt.mutable_progress() = *verdict.progress;
  attempt.mutable_concerns()->Assign(verdict.concerns.begin(), verdict.concerns.end());
  const v1::Sighting* earliest = nullptr;
  const v1::Sighting* latest = nullptr;
  const auto key = [](const v1::Sighting* seen) {
    return std::pair(RoughTime(*seen), seen->line());
  };
  const auto note = [&](const v1::Sighting& seen) {
    if (earliest == nullptr || key(&seen) < key(earliest)) earliest = &seen;
    if (latest == nullptr || key(&seen) > key(latest)) latest = &seen;
  };
  for (const Process& process : processes) {
    for (const v1::Observation* part : process.observations) ForEachSighting(*part, note);
    if (process.exit != nullptr) note(process.exit->seen());
  }
  if (earliest == nullptr && verdict.progress) note(verdict.progress->seen());
  if (earliest == nullptr) return;
  *attempt.mutable_seen() = *earliest;
  *attempt.mutable_last_seen() = *latest;
}

// Says how a job is doing whose latest attempt has neither failed nor ended well.
void AddPresent(std::span<const v1::AgentCoverage> agents, absl::Time now, Verdicts& verdicts,
                v1::JobReport& report) {
  AttemptVerdict* latest = verdicts.empty() ? nullptr : &verdicts.rbegin()->second;
  if (latest != nullptr && (latest->cause || latest->exited_well)) return;
  if (IsKnownToRun(agents, now)) report.set_running(true);
  if (latest != nullptr && latest->progress) AddLastStepAge(now, *latest->progress);
}

template <class Evidence>
void AppendEarliestFirst(std::vector<Evidence> entries,
                         google::protobuf::RepeatedPtrField<Evidence>& list) {
  SortEarliestFirst(entries, [](const Evidence& entry) -> auto& { return entry.seen(); });
  for (Evidence& entry : entries) list.Add(std::move(entry));
}

void AddLists(std::span<const Process* const> processes, v1::JobReport& report) {
  std::vector<v1::Finding> asserts;
  std::vector<v1::Finding> warnings;
  std::vector<v1::HostError> errors;
  std::vector<v1::HostError> others;
  for (const Process* process : processes) {
    for (const SiteSightings& site : process->asserts) asserts.push_back(process->Describe(site));
    for (const SiteSightings& site : process->warnings) warnings.push_back(process->Describe(site));
    for (const v1::Evidence* error : process->errors) errors.push_back(process->Describe(*error));
    if (process->other_failure != nullptr)
      others.push_back(process->Describe(*process->other_failure));
  }
  AppendEarliestFirst(std::move(asserts), *report.mutable_asserts());
  AppendEarliestFirst(std::move(warnings), *report.mutable_warnings());
  AppendEarliestFirst(std::move(errors), *report.mutable_errors());
  AppendEarliestFirst(std::move(others), *report.mutable_other_failures());
}

}  // namespace

v1::JobReport BuildReport(const std::string& job_id, std::span<const v1::Observation> observations,
                          std::span<const v1::AgentCoverage> agents, const ReportOptions& options) {
  v1::JobReport report;
  report.set_job_id(job_id);
  *report.mutable_coverage() = SummarizeCoverage(agents, options.now);
  AddTotals(observations, agents, report);

  GatheredAttempts attempts = GatherAttempts(observations);
  Verdicts verdicts;
  for (auto& [number, attempt] : attempts)
    verdicts[number] = JudgeAttempt(attempt, WorldSizeOf(report));
  AddProgress(attempts, verdicts);
  LearnFromHistory(verdicts);
  AddNextSteps(attempts, report.world_size(), verdicts);
  report.set_outcome(OutcomeOf(verdicts));
  AddPresent(agents, options.now, verdicts, report);
  report.set_verdict(Headline({}, {}, std::nullopt, /*follows_failure=*/false, report.running()));
  if (options.attempt || !attempts.empty()) {
    report.set_attempt(options.attempt ? *options.attempt
                                       : LatestFailed(verdicts).value_or(attempts.rbegin()->first));
  }
  bool follows_failure = false;
  for (const auto& [number, attempt] : attempts) {
    const std::vector<Process>& processes = attempt.processes;
    const AttemptVerdict& verdict = verdicts.at(number);
    AddAttempt(number, processes, verdict, follows_failure,
               report.running() && number == attempts.rbegin()->first, report);
    follows_failure |= verdict.cause.has_value();
    if (options.attempt && number != options.attempt) continue;

    std::vector<const Process*> wanted;
    for (const Process& process : processes) {
      if (!options.rank || process.identity.rank == options.rank) wanted.push_back(&process);
    }
    if (!options.summary_only) AddLists(wanted, report);
    if (number != report.attempt()) continue;
    report.set_verdict(report.attempts().rbegin()->verdict());
    if (verdict.cause) *report.mutable_cause() = *verdict.cause;
    if (verdict.progress) *report.mutable_progress() = *verdict.progress;
    report.mutable_concerns()->Assign(verdict.concerns.begin(), verdict.concerns.end());
    report.mutable_waits()->Assign(verdict.waits.begin(), verdict.waits.end());
    report.mutable_stacks()->Assign(verdict.stacks.begin(), verdict.stacks.end());
    AddGroups(wanted, report);
    AddConclusions(attempts, verdicts, report);
    if (options.rank) AddAboutRank(*options.rank, wanted, report);
  }
  AddCaptions(report);
  WarnIfUnwatched(observations, agents, report);
  AddNotFound(options.rank, report);
  return report;
}

}  // namespace firstfault
