#include "report/render/explain.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/printable.h"
#include "model/evidence.h"
#include "report/attempts/gather.h"
#include "report/cause/choice.h"

namespace firstfault {
namespace {

using v1::Evidence;

template <class Line>
bool IsLineOf(const Clue& clue, const Line& line) {
  return line.line() == clue.seen->line() && line.path() == clue.seen->path();
}

std::string WhyNotThisFailure(const Clue& clue, const Clue* cause) {
  if (cause == nullptr) return "not the cause: the job exited well, or went on, after it";
  if (clue.evidence->row() == cause->evidence->row() &&
      clue.evidence->signature() == cause->evidence->signature()) {
    return "the same failure as the cause";
  }
  if (clue.ExplainedBy(cause->kind())) return "not the cause: the cause explains it";
  if (KnownBefore(*cause, clue)) return "not the cause: it came after the cause";
  if (clue.logged()) return "not the cause: it was only logged, so the code may have handled it";
  return "not the cause: another failure came no later, or says more";
}

std::string WhyNot(const Clue& clue, const Clue* cause) {
  const Evidence& evidence = *clue.evidence;
  if (evidence.has_concern())
    return "not a failure: it can raise the concern " + evidence.concern();
  if (evidence.severity() == Evidence::IGNORED)
    return "not the cause: it is a warning, or the runtime said that it went on";
  if (IsSurvived(evidence)) return "not the cause: it was survived, as the job went on after it";
  if (evidence.role() == Evidence::EXIT && clue.role != Evidence::FAILURE)
    return "not the cause: it says how a process ended, and not why";
  switch (clue.role) {
    case Evidence::FAILURE:
      return WhyNotThisFailure(clue, cause);
    case Evidence::VICTIM:
      return "not the cause: a victim, which waited for another process or lost it";
    case Evidence::STOP:
      return "not the cause: a stop from outside counts only if nothing else says why";
    case Evidence::AFTERMATH:
      return evidence.role() == Evidence::AFTERMATH
                 ? "not the cause: it passes on, or clears up after, another failure"
                 : "not the cause: the job was already ending when it came";
    default:
      return "not a failure: a detail that may help to explain one";
  }
}

std::string WhyThis(const Clue& clue, const v1::Cause& cause) {
  if (cause.has_doubt()) return "THE CAUSE, for want of a better: " + cause.doubt();
  if (cause.kind() == v1::Cause::HANG)
    return "THE CAUSE: it shows the hang, and nothing else failed";
  if (clue.role == Evidence::STOP)
    return "THE CAUSE: the job was stopped, and had not failed before";
  if (!IsLineOf(clue, cause.seen()))
    return "THE CAUSE: it says why the attempt's first failure happened";
  return "THE CAUSE: the earliest failure that was not survived and that nothing else explains";
}

// With the roles that the choice of the cause gave them.
Clues JudgedClues(std::span<const Process> processes) {
  Clues all = CluesOf(processes);
  Clues judged = all;
  Choose(judged);
  std::map<std::pair<const Process*, const Evidence*>, Evidence::Role> roles;
  for (const Clue& clue : judged) roles[{clue.process, clue.evidence}] = clue.role;
  for (Clue& clue : all) {
    const auto role = roles.find({clue.process, clue.evidence});
    if (role != roles.end()) clue.role = role->second;
  }
  return all;
}

ExplainedEvent EventOf(const Clue& clue, std::string why) {
  ExplainedEvent event{.attempt = clue.process->attempt,
                       .who = clue.evidence->impersonal() ? "" : Who(clue.process->identity),
                       .rule = "rule " + clue.evidence->row(),
                       .why = std::move(why)};
  event.line.set_path(clue.seen->path());
  event.line.set_line(clue.seen->line());
  event.line.set_text(clue.evidence->text());
  if (IsAssertLine(clue)) {
    const v1::Finding& site = clue.process->asserts[0].site();
    event.rule = "a device assert";
    event.line.set_text(fmt::format("{}: {}", SiteName(site),
                                    site.has_condition() ? site.condition() : site.message()));
  }
  return event;
}

void ExplainAttempt(std::span<const Process> processes, const v1::Cause& cause,
                    std::vector<ExplainedEvent>& events) {
  const Clues clues = JudgedClues(processes);
  const auto found = std::ranges::find_if(clues, [&](const Clue& clue) {
    return !cause.evidence().empty() && IsLineOf(clue, cause.evidence(0));
  });
  const Clue* chosen = found == clues.end() ? nullptr : &*found;
  std::map<std::tuple<std::string, std::string, std::string>, std::size_t> listed;
  for (const Clue& clue : clues) {
    ExplainedEvent event =
        EventOf(clue, &clue == chosen ? WhyThis(clue, cause) : WhyNot(clue, chosen));
    const std::string& what = IsAssertLine(clue) ? event.line.text() : clue.evidence->signature();
    const auto [entry, added] = listed.try_emplace({event.rule, what, event.why}, events.size());
    if (added) {
      events.push_back(std::move(event));
    } else {
      ++events[entry->second].others;
    }
  }
}

}  // namespace

std::vector<ExplainedEvent> ExplainEvents(std::span<const v1::Observation> observations,
                                          const v1::JobReport& report) {
  const GatheredAttempts attempts = GatherAttempts(observations);
  std::vector<ExplainedEvent> events;
  for (const v1::Attempt& attempt : report.attempts())
    ExplainAttempt(attempts.at(attempt.attempt()).processes, attempt.cause(), events);
  for (ExplainedEvent& event : events) {
    if (event.attempt != report.attempt() && event.why.starts_with("THE CAUSE"))
      event.why = "ended its own attempt, but the report is on another";
  }
  return events;
}

std::string RenderText(std::span<const ExplainedEvent> events) {
  constexpr std::size_t kLongestLine = 200;
  if (events.empty()) return "\nno events: no rule found a failure in any line\n";
  std::string text;
  std::optional<std::uint32_t> attempt;
  for (const ExplainedEvent& event : events) {
    if (std::exchange(attempt, event.attempt) != event.attempt)
      text += fmt::format("\nevents of attempt {}\n", event.attempt);
    const std::string heading =
        fmt::format("{}: {}{}{}{}", LineName(event.line.path(), event.line.line()), event.rule,
                    event.who.empty() ? "" : ", from ", event.who,
                    event.others == 0 ? "" : fmt::format(", and {} more like it", event.others));
    text += fmt::format("  {}\n    {}\n    {}\n", Printable(heading),
                        Printable(event.line.text(), kLongestLine), Printable(event.why));
  }
  return text;
}

}  // namespace firstfault
