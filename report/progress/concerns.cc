#include "report/progress/concerns.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "model/concerns.h"
#include "report/progress/probed.h"
#include "report/progress/stalled.h"
#include "report/thresholds.h"

namespace firstfault {
namespace {

bool StaysNotFinite(const v1::Stretch& stretch) {
  const v1::Stretch::NotFinite& run = stretch.not_finite();
  if (run.lines() < kNanLines) return false;
  return !run.gradient() || run.zero_loss() || run.lines() >= kNanGradientSteps ||
         stretch.last().done() >= run.first().done() + kNanGradientSteps;
}

// The last stretch of each counter of each writer.
std::vector<const v1::Stretch*> LatestStretches(Works works) {
  std::vector<const v1::Stretch*> latest;
  std::set<std::tuple<std::string_view, bool, std::string_view, std::string_view, std::uint32_t>>
      seen;
  for (const v1::Observation* part : works | std::views::reverse) {
    for (const v1::Stretch& it : part->work().stretches() | std::views::reverse) {
      if (seen.emplace(part->stream().log(), part->from_stderr(), it.writer(), it.counter(),
                       it.speaker())
              .second)
        latest.push_back(&it);
    }
  }
  return latest;
}

std::string Since(const v1::Step& step, bool within_epochs) {
  const std::string epoch = fmt::format("epoch {:g}", step.epoch());
  if (!step.has_number()) return step.has_epoch() ? " since " + epoch : "";
  return " since step " + Grouped(step.number()) + (within_epochs ? " of " + epoch : "");
}

std::optional<v1::Concern> FindNan(Works works) {
  const std::vector<const v1::Stretch*> latest = LatestStretches(works);
  std::vector<const v1::Stretch*> bad;
  std::ranges::copy_if(latest, std::back_inserter(bad),
                       [](auto* it) { return StaysNotFinite(*it); });
  if (bad.empty()) return std::nullopt;
  const auto onset = [](const v1::Stretch* it) {
    const v1::Step& first = it->not_finite().first();
    return std::tuple(!first.has_number(), CountsWithinEpochs(*it) ? first.epoch() : 0,
                      first.number());
  };
  const v1::Stretch& first = **std::ranges::min_element(bad, {}, onset);
  const v1::Stretch::NotFinite& run = first.not_finite();
  const char* value = run.gradient()                    ? "NaN or infinite"
                      : std::isnan(first.last().loss()) ? "NaN"
                                                        : "infinite";

  v1::Concern concern;
  concern.set_kind(kNanConcern);
  if (run.first().has_number()) concern.set_step(run.first().number());
  concern.set_summary(fmt::format("the {} has been {}{}", run.gradient() ? "gradient norm" : "loss",
                                  value, Since(run.first(), CountsWithinEpochs(first))));
  *concern.add_evidence() = run.line();
  *concern.mutable_seen() = run.seen();
  // A rank is named only if another's loss was still finite at that step.
  const bool stands_out = std::ranges::any_of(latest, [&](auto* it) {
    return it->has_rank() && it->rank() != first.rank() && it->has_last_finite_step() &&
           it->last_finite_step() >= concern.step();
  });
  std::set<std::uint32_t> ranks;
  for (const v1::Stretch* it : bad) {
    if (stands_out && it->has_rank() && onset(it) == onset(&first)) ranks.insert(it->rank());
  }
  concern.mutable_ranks()->Assign(ranks.begin(), ranks.end());
  return concern;
}

// A rule raises it, and it holds if the job went on.
std::optional<v1::Concern> FindByRule(std::string_view kind, const GatheredAttempt& attempt) {
  std::optional<v1::Concern> concern;
  std::set<std::uint32_t> ranks;
  const auto went_on = [&](const v1::Observation& part, const v1::Evidence& evidence) {
    return std::ranges::any_of(attempt.works, [&](const v1::Observation* it) {
      const bool own =
          it->stream().log() == part.stream().log() && it->from_stderr() == part.from_stderr();
      const v1::WorkTally since =
          Between(own ? evidence.before_first() : v1::WorkTally(), it->work().tally());
      return since.steps() > 0 || (own && since.other_work() + since.lines() > kFewSteps);
    });
  };
  for (const Process& process : attempt.processes) {
    for (const v1::Observation* part : process.observations) {
      const auto evidence = std::ranges::find(part->evidence(), kind, &v1::Evidence::concern);
      if (evidence == part->evidence().end() || (!concern && !went_on(*part, *evidence))) continue;
      if (process.identity.rank) ranks.insert(*process.identity.rank);
      if (concern) continue;
      const std::string& host = process.identity.host;
      concern = ConcernAt(kind, *evidence);
      concern->set_summary(fmt::format("{}{}, and the job went on without a GPU", evidence->says(),
                                       host.empty() ? "" : " on " + host));
    }
  }
  if (concern) concern->mutable_ranks()->Assign(ranks.begin(), ranks.end());
  return concern;
}

// The median, over the spans between a stretch's samples up to `end`.
std::optional<double> UsualPace(const v1::Stretch& stretch, const v1::Step& end) {
  std::vector<double> paces;
  for (int i = 1; i < stretch.samples_size() && stretch.samples(i).done() <= end.done(); ++i)
    paces.push_back(PaceBetween(stretch.samples(i - 1), stretch.samples(i)));
  if (std::ssize(paces) < kSlowedSpans) return std::nullopt;
  std::ranges::sort(paces);
  // Quick steps share their second, which makes the median 0.
  return std::max(paces[paces.size() / 2], PaceBetween(stretch.samples(1), end) / kSlowedBy);
}

// An evaluation or a checkpoint slows one span, and not several in a row.
std::optional<v1::Concern> FindSlowed(const v1::Stretch* stretch) {
  if (stretch == nullptr || stretch->bare() || !stretch->last().has_number() ||
      stretch->recent_size() <= kSlowedSpans) {
    return std::nullopt;
  }
  const auto& recent = stretch->recent();
  int from = recent.size() - 1 - kSlowedSpans;
  const std::optional<double> usual = UsualPace(*stretch, recent[from]);
  const auto slow = [&](const v1::Step& a, const v1::Step& b) {
    return PaceBetween(a, b) >= kSlowedBy * *usual;
  };
  if (usual.value_or(0) <= 0) return std::nullopt;
  for (int i = from; i + 1 < recent.size(); ++i) {
    if (!slow(recent[i], recent[i + 1])) return std::nullopt;
  }
  const double now = PaceBetween(recent[from], *recent.rbegin());
  while (from > 0 && slow(recent[from - 1], recent[from])) --from;
  const v1::Step* since = &recent[from];
  for (int i = stretch->samples_size() - 1; from == 0 && i > 0; --i) {
    const v1::Step& sample = stretch->samples(i);
    if (sample.done() >= since->done()) continue;
    if (!slow(sample, *since)) break;
    since = &sample;
  }
  v1::Concern concern;
  concern.set_kind(kSlowedConcern);
  concern.set_step(since->number());
  concern.set_summary(fmt::format("steps have taken {} instead of {}{}", SecondsInWords(now),
                                  SecondsInWords(*usual),
                                  Since(*since, CountsWithinEpochs(*stretch))));
  *concern.mutable_seen() = stretch->last_seen();
  return concern;
}

}  // namespace

std::vector<v1::Concern> ConcernsOf(const GatheredAttempt& attempt, const Training& training) {
  std::vector<v1::Concern> concerns;
  for (const std::optional<v1::Concern>& found :
       {WithFirstNan(FindNan(attempt.works), attempt), FindStalled(attempt, training),
        FindByRule(kNoGpuConcern, attempt), FindSlowRank(attempt), FindSlowed(training.last())}) {
    if (found) concerns.push_back(*found);
  }
  return concerns;
}

}  // namespace firstfault
