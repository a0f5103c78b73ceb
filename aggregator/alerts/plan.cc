#include "aggregator/alerts/plan.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "model/evidence.h"
#include "model/merge.h"
#include "model/values.h"
#include "report/alerts.h"
#include "report/attempts/attempts.h"

namespace firstfault {
namespace {

// Other logs' steps may go on for days after a death, and are news of it only at first.
constexpr absl::Duration kWorkBearsOnDeathFor = absl::Minutes(10);

// The observations that are blank have the number kNoAttempt, and no cause.
struct AlertedAttempt {
  std::uint32_t number = 0;
  const v1::Cause* cause = nullptr;
  std::vector<const v1::Observation*> observations;
  // Without work.
  std::vector<const v1::Observation*> news;
  std::vector<const StoredAlert*> alerts;
  // Those that are not resolved.
  std::vector<const StoredAlert*> standing;
  // Alerts about concerns are in this list alone.
  std::vector<const StoredAlert*> concern_alerts;
};

template <class List>
bool Contradict(const List& a, const List& b) {
  const absl::flat_hash_set<typename List::value_type> known(a.begin(), a.end());
  return !a.empty() && !b.empty() &&
         std::ranges::none_of(b, [&](const auto& entry) { return known.contains(entry); });
}

bool SameLine(const v1::Sighting& a, const v1::Sighting& b) {
  return a.line() == b.line() && a.path() == b.path();
}

// A cause from an old log alerts only if it happens again, or if its job is seen to end now.
bool DiedLately(const AlertedAttempt& attempt) {
  const auto shows_it = [&](const v1::Evidence& evidence) {
    return !evidence.seen().stale() &&
           (evidence.role() == v1::Evidence::EXIT || evidence.kind() == attempt.cause->kind());
  };
  return !attempt.cause->seen().stale() ||
         std::ranges::any_of(attempt.news, [&](const v1::Observation* observation) {
           return std::ranges::any_of(observation->evidence(), shows_it);
         });
}

// Late logs can renumber attempts, so an alert is tied to the observation of its causing line.
const v1::Observation& AnchorOf(const AlertedAttempt& attempt, const v1::Sighting& causing) {
  const v1::Observation* anchor = (attempt.news.empty() ? attempt.observations : attempt.news)[0];
  for (const v1::Observation* observation : attempt.observations) {
    const auto check = [&](const v1::Sighting& seen) {
      if (SameLine(seen, causing)) anchor = observation;
    };
    ForEachSighting(*observation, check);
    for (const v1::Stretch& stretch : observation->work().stretches()) {
      check(stretch.last_seen());
      if (stretch.has_not_finite()) check(stretch.not_finite().seen());
    }
  }
  return *anchor;
}

// What the verdict knows that the alert did not, or empty.
std::string Learned(const v1::Alert& alert, const v1::Cause& cause) {
  const bool rank = !alert.has_rank() && alert.cause().ranks().empty() && !cause.ranks().empty();
  const bool host = !alert.has_host() && alert.cause().hosts().empty() && !cause.hosts().empty();
  return rank ? "rank" : host && alert.has_cause() ? "host" : "";
}

class Planner {
 public:
  Planner(const JudgedJob& job, const AlertRules& wanted) : job_(job), wanted_(wanted) {
    const std::vector<std::uint32_t> numbers = NumberAttempts(job.observations);
    absl::flat_hash_map<std::string, AlertedAttempt*> attempt_of;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      AlertedAttempt& attempt = attempts_[numbers[i]];
      attempt.number = numbers[i];
      attempt.observations.push_back(&job.observations[i]);
      std::string id = ObservationId(job.observations[i]);
      if (job.news.contains(id) && !job.observations[i].has_work())
        attempt.news.push_back(&job.observations[i]);
      attempt_of[std::move(id)] = &attempt;
    }
    for (const v1::Attempt& attempt : job.report.attempts()) {
      if (attempt.has_cause()) attempts_[attempt.attempt()].cause = &attempt.cause();
    }
    for (const StoredAlert& stored : job.alerts) {
      if (stored.alert.has_cause()) ++by_cause_;
      const auto known = attempt_of.find(stored.observation_id);
      if (known == attempt_of.end()) continue;
      if (stored.alert.has_concern()) {
        known->second->concern_alerts.push_back(&stored);
        continue;
      }
      known->second->alerts.push_back(&stored);
      if (!stored.resolved_at) known->second->standing.push_back(&stored);
    }
  }

  AlertPlan Plan() && {
    for (const auto& [number, attempt] : attempts_) {
      if (attempt.cause == nullptr) {
        const auto by_cause = [](const StoredAlert& stored) { return stored.alert.has_cause(); };
        Resolve(attempt, Notice::kWithdrawn, by_cause);
      } else if (attempt.cause->confirmed() && HasNews(attempt)) {
        FollowVerdict(attempt);
      }
    }
    const v1::Outcome outcome = job_.report.outcome();
    if (outcome == v1::RECOVERED || outcome == v1::SUCCEEDED) ResolveAll();
    if (!job_.report.attempts().empty()) FollowConcerns(*job_.report.attempts().rbegin());
    return std::move(plan_);
  }

 private:
  bool StillDown(const AlertedAttempt& attempt) const {
    return job_.report.outcome() == v1::FAILED && job_.report.cause().attempt() == attempt.number;
  }

  bool HasNews(const AlertedAttempt& attempt) const {
    if (!attempt.news.empty()) return true;
    const v1::Sighting& seen = attempt.cause->seen();
    const absl::Time read_at = ToTime(seen.has_read_at() ? seen.read_at() : seen.written_by());
    return StillDown(attempt) && job_.now - read_at < kWorkBearsOnDeathFor &&
           std::ranges::any_of(attempt.observations, &v1::Observation::has_work);
  }

  bool Agrees(const StoredAlert& stored, const v1::Cause& cause) const {
    const v1::Alert& alert = stored.alert;
    // An alert from before --alert-on states no verdict, so none overturns it.
    if (!alert.has_kind()) return true;
    // Another release may have judged the same failure differently, which is no reason to page.
    if (stored.number <= job_.last_migrated_alert) {
      return alert.kind() == cause.kind() ||
             (alert.has_cause() && SameLine(alert.cause().seen(), cause.seen()));
    }
    return alert.kind() == cause.kind() && alert.action() == cause.action() &&
           !Contradict(alert.cause().ranks(), cause.ranks()) &&
           !Contradict(alert.cause().hosts(), cause.hosts());
  }

  // Only the latest attempt's concerns hold.
  void FollowConcerns(const v1::Attempt& latest) {
    for (const auto& [number, attempt] : attempts_) {
      for (const StoredAlert* stored : attempt.concern_alerts) {
        const bool holds = number == latest.attempt() &&
                           std::ranges::count(latest.concerns(), stored->alert.concern().kind(),
                                              &v1::Concern::kind) > 0;
        if (!holds && !stored->resolved_at) EndConcern(*stored);
      }
    }
    const AlertedAttempt& attempt = attempts_[latest.attempt()];
    for (const v1::Concern& concern : latest.concerns()) {
      // One that began in an old log alerts if the job is still making steps.
      const bool stale =
          concern.seen().stale() && (!latest.has_progress() || latest.progress().seen().stale());
      const bool told = std::ranges::any_of(attempt.concern_alerts, [&](const StoredAlert* it) {
        return it->alert.concern().kind() == concern.kind();
      });
      if (stale || told || !wanted_.concerns.contains(concern.kind())) continue;
      const v1::Observation& anchor = AnchorOf(attempt, concern.seen());
      v1::Alert alert = ConcernAlert(job_.report, concern);
      alert.set_id(StreamId(anchor.stream()) + "-" + absl::AsciiStrToLower(concern.kind()));
      plan_.raised.push_back({.observation_id = ObservationId(anchor), .alert = std::move(alert)});
    }
  }

  void EndConcern(const StoredAlert& stored) {
    plan_.resolved.push_back(stored.alert.id());
    plan_.notices.push_back(EndOfConcern(stored));
  }

  void FollowVerdict(const AlertedAttempt& attempt) {
    const v1::Cause& cause = *attempt.cause;
    const auto agrees = [&](const StoredAlert* stored) { return Agrees(*stored, cause); };
    const auto right = std::ranges::find_if(attempt.standing, agrees);
    const bool told = right != attempt.standing.end();
    if (told) Refine(**right, attempt);
    const bool raised = !told && CallsForAlert(attempt);
    if (raised) Raise(attempt);

    // A rank's own failure stays a fact, so its alert gives way only to an alert by cause.
    const bool replaced = raised || (told && (*right)->alert.has_cause());
    Resolve(attempt, Notice::kRevised, [&](const StoredAlert& stored) {
      return (replaced || stored.alert.has_cause()) && !Agrees(stored, cause);
    });
    if (!told && !raised && !attempt.standing.empty() && !attempt.standing[0]->alert.has_cause()) {
      Tell(Notice::kRevised, *attempt.standing[0], attempt,
           absl::StrCat(cause.kind(), "-", cause.action()));
    }
  }

  bool CallsForAlert(const AlertedAttempt& attempt) const {
    if (!wanted_.causes.contains(attempt.cause->kind()) || !DiedLately(attempt)) return false;
    if (StillDown(attempt) || !attempt.standing.empty()) return true;
    // The job has moved on, and only a death of another kind is news.
    return std::ranges::all_of(attempt.alerts, [&](const StoredAlert* stored) {
      return stored->alert.has_kind() && stored->alert.kind() != attempt.cause->kind();
    });
  }

  void Raise(const AlertedAttempt& attempt) {
    const v1::Observation& anchor = AnchorOf(attempt, attempt.cause->seen());
    v1::Alert alert = CauseAlert(job_.report, *attempt.cause);
    alert.set_id(absl::StrCat(StreamId(anchor.stream()), "-cause-", ++by_cause_));
    if (!attempt.standing.empty()) alert.set_replaces(attempt.standing[0]->alert.id());
    plan_.raised.push_back({.observation_id = ObservationId(anchor),
                            .alert = std::move(alert),
                            .reason = attempt.cause->reason(),
                            .signature = attempt.cause->signature()});
  }

  void Refine(const StoredAlert& stored, const AlertedAttempt& attempt) {
    const std::string learned = Learned(stored.alert, *attempt.cause);
    if (!learned.empty()) Tell(Notice::kRevised, stored, attempt, learned);
    if (!stored.alert.has_cause()) return;
    if (learned.empty() && stored.alert.cause().summary() == attempt.cause->summary()) return;
    *plan_.reworded.emplace_back(stored.alert).mutable_cause() = *attempt.cause;
  }

  // Returns false if it is resolved already, or may be about a failure that the report lacks.
  bool Resolve(const StoredAlert& stored) {
    if (!stored.alert.has_cause() && job_.unjudged.contains(stored.observation_id)) return false;
    if (!resolved_.insert(stored.alert.id()).second) return false;
    plan_.resolved.push_back(stored.alert.id());
    return true;
  }

  template <class Predicate>
  void Resolve(const AlertedAttempt& attempt, Notice why, Predicate chosen) {
    const StoredAlert* first = nullptr;
    for (const StoredAlert* stored : attempt.standing) {
      if (chosen(*stored) && Resolve(*stored) && first == nullptr) first = stored;
    }
    if (first != nullptr) Tell(why, *first, attempt, "resolved");
  }

  // One notice stands for all attempts, and is about the latest.
  void ResolveAll() {
    const StoredAlert* latest = nullptr;
    for (const auto& [number, attempt] : attempts_) {
      for (const StoredAlert* stored : attempt.standing) {
        if (Resolve(*stored)) latest = stored;
      }
    }
    for (StoredAlert& stored : plan_.raised) {
      stored.resolved_at = job_.now;
      latest = &stored;
    }
    if (latest != nullptr) Tell(Notice::kRecovered, *latest, {}, "resolved");
  }

  // A notice whose id is stored already is dropped, so `what` is told once for each alert.
  void Tell(Notice notice, const StoredAlert& about, const AlertedAttempt& attempt,
            const std::string& what) {
    v1::Alert alert = CauseAlert(
        job_.report, attempt.cause != nullptr ? *attempt.cause : v1::Cause::default_instance());
    alert.set_id(absl::StrCat(about.alert.id(), "-", what));
    alert.set_replaces(about.alert.id());
    plan_.notices.push_back(
        {.observation_id = about.observation_id, .alert = std::move(alert), .notice = notice});
  }

  const JudgedJob& job_;
  const AlertRules& wanted_;
  std::map<std::uint32_t, AlertedAttempt> attempts_;
  std::int64_t by_cause_ = 0;
  absl::flat_hash_set<std::string> resolved_;
  AlertPlan plan_;
};

}  // namespace

AlertPlan PlanAlerts(const JudgedJob& job, const AlertRules& wanted) {
  return Planner(job, wanted).Plan();
}

}  // namespace firstfault
