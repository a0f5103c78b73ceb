// The verdicts are given, so that each turn of a job's story is one line.

#include "aggregator/alerts/by_cause.h"

#include <gmock/gmock.h>

#include "aggregator/store/alerting/unsettled.h"
#include "aggregator/store/commit.h"
#include "aggregator/store/forgetting/forget.h"
#include "aggregator/store/jobs.h"
#include "model/concerns.h"
#include "model/values.h"
#include "tests/aggregator/fixtures.h"

namespace firstfault {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

v1::Cause Died(v1::Cause::Kind kind, const std::vector<std::uint32_t>& ranks = {2},
               v1::Cause::Action action = v1::Cause::FIX) {
  v1::Cause cause;
  cause.set_kind(kind);
  cause.set_action(action);
  cause.mutable_ranks()->Add(ranks.begin(), ranks.end());
  cause.set_confirmed(true);
  return cause;
}

class ByCauseTest : public DatabaseTest {
 protected:
  using Causes = std::vector<std::optional<v1::Cause>>;

  void Receive(v1::Observation observation, std::uint32_t attempt) {
    observation.mutable_stream()->mutable_run()->set_launcher_restart(attempt);
    observation.set_progress(++progress_);
    const Upload upload{"agent", {observation}};
    const Upload* const uploads[] = {&upload};
    sql_->Write([&] { StoreUploads(*sql_, uploads, {now_, wanted_}); });
  }

  void News(std::uint32_t attempt = 0) {
    v1::Observation quiet = FailedRank(99);
    quiet.clear_asserts();
    quiet.add_evidence()->set_role(v1::Evidence::DETAIL);
    Receive(quiet, attempt);
  }

  void Work(std::uint32_t attempt = 0) {
    v1::Observation work = FailedRank(98);
    work.clear_asserts();
    work.mutable_work()->mutable_tally()->set_steps(progress_ + 1);
    Receive(work, attempt);
  }

  Verdict VerdictOf(const Causes& causes, v1::Outcome outcome = v1::FAILED) {
    Verdict verdict;
    verdict.last_commit = ReadObservations(
        *sql_, "j", 0, [&](auto, v1::Observation& one) { verdict.observations.push_back(one); });
    verdict.report.set_job_id("j");
    verdict.report.set_outcome(outcome);
    for (std::uint32_t number = 0; number < causes.size(); ++number) {
      v1::Attempt& attempt = *verdict.report.add_attempts();
      attempt.set_attempt(number);
      if (!causes[number]) continue;
      *attempt.mutable_cause() = *causes[number];
      attempt.mutable_cause()->set_attempt(number);
      *verdict.report.mutable_cause() = attempt.cause();
    }
    return verdict;
  }

  // The alerts and notices since the last call.
  std::vector<std::string> Told() {
    constexpr const char* kNotices[] = {"", "revised", "withdrawn", "recovered", "ended"};
    const AlertPage page = ReadAlerts(*sql_, {told_, ReadCounters(*sql_).last_alert, "", true});
    told_ = page.last;
    std::vector<std::string> told;
    told.reserve(page.alerts.size());
    for (const auto& [number, anchor, alert, notice, resolved_at, reason, signature] :
         page.alerts) {
      told.push_back(notice != Notice::kNone ? kNotices[static_cast<int>(notice)]
                     : alert.has_cause()     ? v1::Cause::Kind_Name(alert.kind())
                     : alert.has_concern()   ? alert.concern().kind()
                                             : "by rank");
    }
    return told;
  }

  std::vector<std::string> Settle(const Verdict& verdict) {
    AlertOnVerdict(*sql_, verdict, wanted_, now_);
    ReopenUnsettled(*sql_, now_ += absl::Seconds(4));
    AlertOnVerdict(*sql_, verdict, wanted_, now_);
    return Told();
  }

  std::vector<std::string> Judge(const Causes& causes, v1::Outcome outcome = v1::FAILED) {
    News(causes.size() - 1);
    return Settle(VerdictOf(causes, outcome));
  }

  std::vector<std::string> Worry(std::uint32_t attempt, const std::vector<std::string>& kinds) {
    News(attempt);
    Verdict verdict = VerdictOf(Causes(attempt + 1), v1::NO_FAILURE_SEEN);
    for (const std::string& kind : kinds)
      verdict.report.mutable_attempts()->rbegin()->add_concerns()->set_kind(kind);
    return Settle(verdict);
  }

  std::int64_t Firing() {
    return sql_->SelectInt("SELECT count(*) FROM alerts WHERE notice = 0 AND resolved_at = 0");
  }

  const v1::Cause hang_ = Died(v1::Cause::HANG);
  const v1::Cause exception_ = Died(v1::Cause::EXCEPTION);
  AlertRules wanted_{.causes = {v1::Cause::HANG, v1::Cause::EXCEPTION, v1::Cause::DEVICE_ASSERT},
                     .concerns = {kNanConcern}};
  absl::Time now_ = absl::FromUnixSeconds(1'800'000'000);
  std::uint64_t progress_ = 0;
  std::int64_t told_ = 0;
};

TEST_F(ByCauseTest, ADeathAlertsOnceAndOnlyIfItIsSeenFreshAndChosen) {
  v1::Cause handled = exception_;
  handled.set_confirmed(false);
  v1::Cause old = exception_;
  old.mutable_seen()->set_stale(true);
  for (const v1::Cause& cause : {handled, old, Died(v1::Cause::SIGNAL)}) {
    EXPECT_THAT(Judge({cause}), IsEmpty());
  }
  EXPECT_THAT(Judge({exception_}), ElementsAre("EXCEPTION"));
  EXPECT_THAT(Judge({exception_}), IsEmpty());
  EXPECT_FALSE(FindUnsettled(*sql_, "j"));
}

TEST_F(ByCauseTest, AVerdictThatChangesWhileItIsHeldAlertsOnce) {
  News();
  EXPECT_THAT(AlertOnVerdict(*sql_, VerdictOf({hang_}), wanted_, now_), IsEmpty());
  ReopenUnsettled(*sql_, now_ + absl::Seconds(1));
  EXPECT_THAT(AlertOnVerdict(*sql_, VerdictOf({hang_}), wanted_, now_), IsEmpty());
  EXPECT_THAT(Judge({exception_}), ElementsAre("EXCEPTION"));
}

TEST_F(ByCauseTest, AClockThatIsSetBackReleasesWhatIsHeld) {
  News();
  AlertOnVerdict(*sql_, VerdictOf({hang_}), wanted_, now_);
  now_ -= absl::Hours(1);
  EXPECT_THAT(Settle(VerdictOf({hang_})), ElementsAre("HANG"));
}

TEST_F(ByCauseTest, AChangedVerdictReplacesItsAlertAndARefinedOneDoesNot) {
  EXPECT_THAT(Judge({Died(v1::Cause::HANG, {})}), ElementsAre("HANG"));
  EXPECT_THAT(Judge({hang_}), ElementsAre("revised"));
  EXPECT_THAT(Judge({Died(v1::Cause::HANG, {2, 3})}), IsEmpty());
  EXPECT_THAT(Judge({Died(v1::Cause::HANG, {7})}), ElementsAre("HANG", "revised"));
  EXPECT_THAT(Judge({Died(v1::Cause::HANG, {7}, v1::Cause::RETRY)}),
              ElementsAre("HANG", "revised"));
  EXPECT_THAT(Judge({exception_}), ElementsAre("EXCEPTION", "revised"));
  EXPECT_EQ(Firing(), 1);
  EXPECT_THAT(Judge({Died(v1::Cause::SIGNAL)}), ElementsAre("revised"));
  EXPECT_EQ(Firing(), 0);
}

TEST_F(ByCauseTest, AHangThatEndsIsWithdrawnAndTheNextAlertsAgain) {
  EXPECT_THAT(Judge({hang_}), ElementsAre("HANG"));
  EXPECT_THAT(Judge({std::nullopt}, v1::NO_FAILURE_SEEN), ElementsAre("withdrawn"));
  EXPECT_EQ(Firing(), 0);
  EXPECT_THAT(Judge({hang_}), ElementsAre("HANG"));
}

TEST_F(ByCauseTest, EachAttemptAlertsAndARecoveryResolvesAll) {
  EXPECT_THAT(Judge({hang_}), ElementsAre("HANG"));
  News(1);
  const Causes loop{hang_, exception_, std::nullopt};
  EXPECT_THAT(Judge(loop, v1::RECOVERED), ElementsAre("EXCEPTION", "recovered"));
  EXPECT_EQ(Firing(), 0);
  for (const std::uint32_t attempt : {0, 1}) News(attempt);
  EXPECT_THAT(Judge({hang_, exception_, hang_}), ElementsAre("HANG"));
}

TEST_F(ByCauseTest, ADeathAfterAForgottenOneHasAnotherIdAndSoHasItsNotice) {
  std::string id;
  for (std::uint32_t line = 1; line <= 3; ++line) {
    v1::Observation died = FailedRank(99);
    died.clear_asserts();
    v1::Evidence& raised = *died.add_evidence();
    raised.set_role(v1::Evidence::FAILURE);
    raised.mutable_seen()->set_line(line);
    Receive(died, 0);
    const AlertRange range{told_, told_ + 2, "j", true};

    EXPECT_THAT(Settle(VerdictOf({exception_, std::nullopt}, v1::RECOVERED)),
                ElementsAre("EXCEPTION", "recovered"));

    const std::vector<StoredAlert> told = ReadAlerts(*sql_, range).alerts;
    ASSERT_EQ(told.size(), 2);
    id += line == 1 ? told[0].alert.id() : "-again";
    EXPECT_EQ(told[0].alert.id(), id);
    EXPECT_EQ(told[1].alert.id(), id + "-resolved");
    EXPECT_EQ(told[1].alert.replaces(), id);
    EXPECT_EQ(Firing(), 0);
    sql_->Write([&] { ForgetJob(*sql_, "j", now_); });
    told_ = ReadCounters(*sql_).last_alert;
  }
  EXPECT_THAT(id, testing::EndsWith("-cause-1-again-again"));
}

TEST_F(ByCauseTest, AnAlertByRankGivesWayOnlyToAnotherChosenCause) {
  Receive(FailedRank(2), 0);
  EXPECT_THAT(Judge({Died(v1::Cause::DEVICE_ASSERT)}), ElementsAre("by rank"));
  EXPECT_THAT(Judge({Died(v1::Cause::SIGNAL)}), ElementsAre("revised"));
  EXPECT_THAT(Judge({Died(v1::Cause::SIGNAL)}), IsEmpty());
  EXPECT_EQ(Firing(), 1);
  EXPECT_THAT(Judge({exception_}), ElementsAre("EXCEPTION", "revised"));
  EXPECT_EQ(Firing(), 1);
}

TEST_F(ByCauseTest, WhatHappenedBeforeTheFlagRaisesNothing) {
  const AlertRules chosen = std::exchange(wanted_, {});
  News(0);
  Receive(FailedRank(2), 1);
  wanted_ = chosen;
  EXPECT_THAT(Settle(VerdictOf({hang_, exception_})), ElementsAre("by rank"));
  EXPECT_THAT(Judge({hang_, exception_}), IsEmpty());
  EXPECT_THAT(Judge({hang_, exception_, hang_}), ElementsAre("HANG"));
}

TEST_F(ByCauseTest, AVerdictThatIsOutOfDateResolvesNoNewerFailure) {
  Receive(FailedRank(0), 0);
  v1::Observation running = FailedRank(0);
  running.clear_asserts();
  running.add_evidence()->set_role(v1::Evidence::DETAIL);
  Receive(running, 1);
  const Verdict early = VerdictOf({Died(v1::Cause::DEVICE_ASSERT), std::nullopt}, v1::RECOVERED);
  Receive(FailedRank(0), 1);
  EXPECT_THAT(Settle(early), ElementsAre("by rank", "by rank", "recovered"));
  EXPECT_EQ(Firing(), 1);
  EXPECT_TRUE(FindUnsettled(*sql_, "j"));
}

TEST_F(ByCauseTest, AConcernAlertsOnceInEachAttemptAndEndsWithIt) {
  EXPECT_THAT(Worry(0, {kNanConcern, kSlowedConcern}), ElementsAre("NAN"));
  EXPECT_THAT(Worry(0, {kNanConcern}), IsEmpty());
  EXPECT_THAT(Worry(1, {kNanConcern}), ElementsAre("NAN", "ended"));
  EXPECT_THAT(Worry(1, {}), ElementsAre("ended"));
  EXPECT_THAT(Worry(1, {kNanConcern}), IsEmpty());
  EXPECT_EQ(Firing(), 0);
}

TEST_F(ByCauseTest, AnAlertOfAnEarlierReleaseGivesWayOnlyToAnotherFailure) {
  EXPECT_THAT(Judge({hang_}), ElementsAre("HANG"));
  sql_->Execute("UPDATE firstfault SET last_migrated_alert = last_alert");
  EXPECT_THAT(Judge({Died(v1::Cause::HANG, {7}, v1::Cause::RETRY)}), IsEmpty());
  EXPECT_THAT(Judge({exception_}), IsEmpty());
  v1::Cause later = exception_;
  later.mutable_seen()->set_line(99);
  EXPECT_THAT(Judge({later}), ElementsAre("EXCEPTION", "revised"));
}

TEST_F(ByCauseTest, WorkIsNewsOfADeathOnlyAtFirstAndRoutineWorkIsNone) {
  v1::Cause cause = exception_;
  *cause.mutable_seen()->mutable_read_at() = ToTimestamp(now_ - absl::Hours(1));
  Work();
  EXPECT_THAT(Settle(VerdictOf({cause})), IsEmpty());
  Work();
  EXPECT_FALSE(FindUnsettled(*sql_, "j"));

  *cause.mutable_seen()->mutable_read_at() = ToTimestamp(now_);
  const Verdict changed = VerdictOf({cause});
  Unsettle(*sql_, {"j"}, changed.last_commit, now_);
  EXPECT_THAT(Settle(changed), ElementsAre("EXCEPTION"));
}

TEST_F(ByCauseTest, AnAlertWhoseLineIsTakenBackIsWithdrawn) {
  EXPECT_THAT(Judge({exception_}), ElementsAre("EXCEPTION"));
  v1::Observation blank = FailedRank(99);
  blank.clear_asserts();
  Receive(blank, 0);
  EXPECT_THAT(Settle(VerdictOf({}, v1::NO_FAILURE_SEEN)), ElementsAre("withdrawn"));
}

}  // namespace
}  // namespace firstfault
