#include "report/attempts/survival.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "model/evidence.h"
#include "model/reasons.h"
#include "model/values.h"
#include "report/thresholds.h"
#include "report/words/order.h"

namespace firstfault {
namespace {

using v1::Evidence;
using Parts = std::vector<const v1::Observation*>;

enum class Fate : std::uint8_t {
  // Nothing shows that the job got past it.
  kOpen,
  // A bad exit close behind it would put that in doubt.
  kWentOn,
  kLongPast,
};

std::uint32_t WorkIn(const v1::WorkTally& tally) { return tally.steps() + tally.other_work(); }

bool ExitedBadly(const Evidence& evidence) {
  return evidence.role() == Evidence::EXIT && evidence.exit_code() != 0;
}

bool IsOwnFailure(const Evidence& evidence) {
  return (evidence.role() == Evidence::FAILURE || evidence.role() == Evidence::STOP) &&
         evidence.severity() != Evidence::IGNORED;
}

// A script's `echo` says "finished" whatever became of the training.
bool StoppedShort(const v1::Work& work) {
  const auto step = LatestStep(work);
  return step && std::ranges::any_of(work.stretches(), [&](const v1::Stretch& it) {
           return !it.bare() && it.last().number() == *step && *step + 1 < it.total();
         });
}

// What the rest of an attempt shows. It is empty where only one file is weighed.
struct Surroundings {
  // How one file's latest endings stand to its work.
  struct Endings {
    std::optional<std::uint32_t> work_before_failure;
    std::uint32_t starts_before_failure = 0;
  };

  Parts works;
  absl::flat_hash_map<const v1::Observation*, Endings> endings_by_work;
  // A process exited badly, or waited for another in vain.
  bool ended_badly = false;
  // Something is graver than an error that was only logged.
  bool grave = false;
  bool ranks_failed = false;
};

// One line of one part, and what followed it.
class Aftermath {
 public:
  Aftermath(const v1::Observation& part, const v1::WorkTally& before, const v1::Sighting& seen,
            const WorkIndex& index, const Surroundings& around)
      : part_(part), before_(before), seen_(seen), around_(around), own_(index.WorkOf(part)) {
    if (own_ != nullptr) since_ = Between(before, own_->work().tally());
    // Sections that turned out to be no new attempt go on from this one.
    for (std::uint32_t later = 1;; ++later) {
      const v1::Observation* next = index.WorkOf(part, later);
      if (next == nullptr || !std::ranges::binary_search(around.works, next)) break;
      since_.set_steps(since_.steps() + next->work().tally().steps());
      since_.set_other_work(since_.other_work() + next->work().tally().other_work());
    }
  }

  Fate Of(const Evidence& evidence) const {
    const bool at_exit = before_.finished() && since_.steps() == 0 &&
                         (own_ == nullptr || !StoppedShort(own_->work()));
    if (evidence.has_kernel_time() &&
        (at_exit || absl::Seconds(KernelAge(evidence)) > kLooseWindow))
      return Fate::kLongPast;
    // A `finally` says "finished" even where the job never began.
    const bool never_began = WorkIn(before_) == 0 && evidence.severity() == Evidence::UNCAUGHT;
    if (at_exit && evidence.kind() == v1::Cause::NETWORK && !never_began) return Fate::kWentOn;
    // Ray ends the processes of its actors in no order once the driver is done.
    if (IsOfActor() && evidence.kind() == v1::Cause::SIGNAL && (at_exit || Finishes()))
      return Fate::kWentOn;
    const bool caught = evidence.role() == Evidence::FAILURE && !evidence.has_exit_code() &&
                        part_.exceptions_outlived() >= kCatchesExceptions;
    if (evidence.severity() == Evidence::LOGGED || evidence.has_kernel_time() || caught)
      return OfLogged(evidence);
    // Its process is surely dead, so only the work of another can follow it.
    const bool dead = evidence.severity() == Evidence::SEVERITY_UNSPECIFIED &&
                      evidence.role() == Evidence::FAILURE && !evidence.impersonal();
    if (dead && !IsGpuFailure(evidence) && OnlyPrepared() &&
        (since_.finished() || since_.steps() >= kStepsOfGrace))
      return Fate::kWentOn;
    // Ctrl-C gives no time of grace, unlike a scheduler.
    if (evidence.row() == kInterruptRow &&
        (WorkWentOn(true) || (since_.starts() > 0 && Finishes())))
      return Fate::kWentOn;
    if (evidence.role() == Evidence::DETAIL || evidence.severity() != Evidence::UNCAUGHT)
      return Fate::kOpen;
    if (evidence.role() == Evidence::STOP)
      return WorkIn(since_) >= kStepsOfGrace ? Fate::kLongPast : Fate::kOpen;
    if (OnlyPrepared()) return Fate::kWentOn;
    return WorkWentOn(evidence.role() == Evidence::FAILURE) ? Fate::kWentOn : Fate::kOpen;
  }

  // For what ends a process. `few_will_do` if steps that cannot have been buffered are proof.
  bool WorkWentOn(bool few_will_do) const {
    if (OwnStepsStopped() || OnlyScoresFollow()) return false;
    if (since_.steps() >= kBufferedLines) return true;
    // Other ranks may go on for a little, until the launcher ends them.
    const bool unexplained_end = around_.ended_badly && !FailsLater(kFewSteps, 0);
    if (unexplained_end && few_will_do) return false;
    // After a job's steps, other work is that of the script's next command.
    if (before_.steps() > 0 && since_.steps() < kFewSteps && WorkIn(since_) >= kFewSteps)
      return false;
    return few_will_do ? IsNewWork(since_) || BeatsFollow(true) : WorkIn(since_) >= kBufferedLines;
  }

  // How many seconds older it is than the latest line of the kernel's beside it.
  std::int64_t KernelAge(const Evidence& evidence) const {
    if (own_ == nullptr || !own_->work().has_kernel_time() || !evidence.has_kernel_time()) return 0;
    return own_->work().kernel_time() - evidence.kernel_time();
  }

 private:
  bool IsOfActor() const { return Contains(part_.stream().prefix(), "pid="); }

  Fate OfLogged(const Evidence& evidence) const {
    if (since_.steps() >= kBufferedLines) return Fate::kLongPast;
    const bool stepless = own_ == nullptr || own_->work().tally().steps() == 0;
    const bool habit =
        evidence.times_outlived() >= kHabit ||
        (stepless && own_ != nullptr && evidence.repeats() >= kHabit &&
         Between(evidence.before_first(), own_->work().tally()).lines() >= kManyLines);
    // Ray's driver raises an error of its own when an actor dies.
    const bool actor_goes_on = evidence.kind() == v1::Cause::EXCEPTION && !around_.grave &&
                               IsOfActor() && since_.lines() >= kFewSteps;
    const bool started_again = evidence.kind() == v1::Cause::EXCEPTION && since_.starts() > 0 &&
                               !part_.has_speaker() && FailsLater(0, 1);
    const bool went_on = WorkIn(since_) >= kFewSteps ||
                         (stepless && since_.lines() >= kManyLines) || habit || actor_goes_on ||
                         started_again || Finishes() ||
                         (evidence.severity() == Evidence::LOGGED && BeatsFollow(false));
    return went_on ? Fate::kWentOn : Fate::kOpen;
  }

  // A script goes on after a command that fails, and may then start the job itself.
  bool OnlyPrepared() const {
    return WorkIn(before_) == 0 && before_.starts() == 0 && since_.starts() > 0 &&
           !part_.has_speaker() && !around_.ranks_failed &&
           (since_.steps() > 0 || since_.other_work() >= kBufferedLines || since_.finished() ||
            FailsLater(0, 1));
  }

  // Whether the same file has another failure, after at least this much work and so many starts.
  bool FailsLater(std::uint32_t work, std::uint32_t starts) const {
    const auto endings = around_.endings_by_work.find(own_);
    return own_ != nullptr && endings != around_.endings_by_work.end() &&
           endings->second.work_before_failure >= WorkIn(before_) + work &&
           endings->second.starts_before_failure >= before_.starts() + starts;
  }

  // The job said that it had finished: later in this file, or in the other file of the pair.
  bool Finishes() const {
    if (since_.finished()) return !StoppedShort(own_->work());
    return std::ranges::any_of(around_.works, [&](const v1::Observation* it) {
      return it != own_ && it->stream().log() == part_.stream().log() &&
             it->work().tally().finished() && !StoppedShort(it->work()) &&
             (own_ == nullptr || !StoppedShort(own_->work()));
    });
  }

  // By the clock, which also orders the lines of different files.
  bool BeatsFollow(bool same_log) const {
    const std::optional<absl::Time> time = PreciseTime(seen_);
    return time && std::ranges::any_of(around_.works, [&](const v1::Observation* it) {
             const auto later = [&](const v1::Sighting& beat) {
               return PreciseTime(beat) > *time + (it == own_ ? absl::ZeroDuration() : kClearLead);
             };
             return (!same_log || it->stream().log() == part_.stream().log()) &&
                    std::ranges::count_if(it->work().beats(), later) >= kFewSteps;
           });
  }

  // The job had counted steps. Only batches with no loss have followed, as an evaluation prints.
  bool OnlyScoresFollow() const {
    if (own_ == nullptr || own_->work().tally().steps() <= before_.steps()) return false;
    bool counted_steps = false;
    for (const v1::Stretch& it : own_->work().stretches()) {
      const bool scores = it.counter() == kBatchCounter && !it.last().has_loss();
      if (it.steps_before() > before_.steps() && !scores) return false;
      counted_steps |= it.counter() != kBatchCounter && !it.bare();
    }
    return counted_steps;
  }

  // The writer had printed steps of its own, and only others have printed any since.
  bool OwnStepsStopped() const {
    if (own_ == nullptr) return false;
    auto own =
        own_->work().stretches() | std::views::filter([&](const v1::Stretch& it) {
          const bool labelled = it.has_speaker() || !it.writer().empty();
          return labelled && it.writer() == part_.stream().prefix() &&
                 (!it.has_speaker() || (part_.has_speaker() && it.speaker() == part_.speaker()));
        });
    return !own.empty() && since_.steps() > 0 &&
           std::ranges::all_of(
               own, [&](const v1::Stretch& it) { return it.steps_before() <= before_.steps(); });
  }

  const v1::Observation& part_;
  const v1::WorkTally& before_;
  const v1::Sighting& seen_;
  const Surroundings& around_;
  const v1::Observation* own_;
  v1::WorkTally since_;
};

Surroundings SurroundingsOf(const Parts& parts, const WorkIndex& index) {
  // The work of a few logs shows as much as that of thousands.
  constexpr std::size_t kMostWorks = 64;
  Surroundings around;
  for (const v1::Observation* part : parts) {
    if (part->has_work() && index.IsPlaced(*part) && around.works.size() < kMostWorks)
      around.works.push_back(part);
    around.grave |= !part->asserts().empty();
    for (const Evidence& evidence : part->evidence()) {
      if (IsOutlivedInFile(*part, evidence, index)) continue;
      const bool grave =
          evidence.severity() < Evidence::LOGGED && evidence.role() != Evidence::DETAIL;
      around.ended_badly |= ExitedBadly(evidence) || (grave && evidence.role() == Evidence::VICTIM);
      around.grave |= grave && (evidence.role() != Evidence::EXIT || ExitedBadly(evidence));
      around.ranks_failed |= grave && part->has_speaker() && evidence.before().starts() == 0;
      if (!IsOwnFailure(evidence)) continue;
      Surroundings::Endings& endings = around.endings_by_work[index.WorkOf(*part)];
      endings.work_before_failure =
          std::max(endings.work_before_failure.value_or(0), WorkIn(evidence.before()));
      endings.starts_before_failure =
          std::max(endings.starts_before_failure, evidence.before().starts());
    }
  }
  std::ranges::sort(around.works);
  return around;
}

bool GotPastGpuFailures(const v1::Observation& part, const WorkIndex& index,
                        const Surroundings& around) {
  const auto past = [&](const v1::WorkTally& before, const v1::Sighting& seen) {
    return Aftermath(part, before, seen, index, around).WorkWentOn(true);
  };
  return HasGpuFailure(part) &&
         (part.asserts().empty() || past(part.before_asserts(), part.asserts().rbegin()->seen())) &&
         std::ranges::all_of(part.evidence(), [&](const Evidence& it) {
           return !IsGpuFailure(it) || past(it.before(), LastSighting(it));
         });
}

}  // namespace

bool IsOutlivedInFile(const v1::Observation& part, const Evidence& evidence,
                      const WorkIndex& index) {
  static const Surroundings kNone{.grave = true};
  return IsSurvived(evidence) ||
         Aftermath(part, evidence.before(), LastSighting(evidence), index, kNone).Of(evidence) !=
             Fate::kOpen;
}

void MarkSurvived(Parts& parts, const WorkIndex& index, Survival& survival) {
  if (std::ranges::none_of(parts, &v1::Observation::has_work)) return;
  const Surroundings around = SurroundingsOf(parts, index);
  for (const v1::Observation*& part : parts) {
    v1::Observation* copy = nullptr;
    for (int i = 0; i < part->evidence_size(); ++i) {
      const Evidence& evidence = part->evidence(i);
      if (IsSurvived(evidence) || IsGpuFailure(evidence)) continue;
      const Aftermath after(*part, evidence.before(), LastSighting(evidence), index, around);
      const Fate fate = after.Of(evidence);
      if (fate == Fate::kOpen && after.KernelAge(evidence) <= kKernelBurstSeconds) continue;
      if (copy == nullptr) copy = &survival.marked.emplace_back(*part);
      Evidence& marked = *copy->mutable_evidence(i);
      if (fate == Fate::kOpen) marked.set_only_explains(true);
      if (fate == Fate::kWentOn) *marked.mutable_sequel()->mutable_seen() = LastSighting(evidence);
      if (fate == Fate::kLongPast) marked.mutable_sequel();
    }
    if (copy != nullptr) part = copy;
    if (GotPastGpuFailures(*part, index, around)) survival.past_gpu_failures.insert(part);
  }
}

}  // namespace firstfault
