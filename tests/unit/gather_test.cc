// How observations become attempts, and an attempt's observations its processes.

#include "report/attempts/gather.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "model/values.h"
#include "report/attempts/attempts.h"

namespace firstfault::testing {
namespace {

using ::testing::ElementsAre;

v1::Observation InLog(const std::string& log) {
  v1::Observation observation;
  observation.mutable_stream()->set_log(log);
  observation.set_source(log);
  return observation;
}

v1::Observation Asserted(const std::string& log, int minute = 0, std::uint32_t line = 7) {
  v1::Observation observation = InLog(log);
  v1::Finding& finding = *observation.add_asserts();
  finding.set_file("k.cu");
  finding.set_line(line);
  finding.mutable_seen()->set_path(log);
  *finding.mutable_seen()->mutable_read_at() = ToTimestamp(absl::FromUnixSeconds(60LL * minute));
  return observation;
}

v1::Observation TimedOut(const std::string& log, int minute) {
  v1::Observation observation = InLog(log);
  v1::Evidence& evidence = *observation.add_evidence();
  evidence.set_role(v1::Evidence::VICTIM);
  evidence.set_error(v1::COLLECTIVE_TIMEOUT);
  *evidence.mutable_seen()->mutable_read_at() = ToTimestamp(absl::FromUnixSeconds(60LL * minute));
  return observation;
}

TEST(Attempts, FailuresFarApartAreTwoAndALateVictimJoinsItsCause) {
  const std::vector all = {Asserted("c", 100), Asserted("a", 0), Asserted("b", 4),
                           TimedOut("d", 30)};
  EXPECT_THAT(NumberAttempts(all), ElementsAre(1, 0, 0, 0));
}

TEST(Attempts, RestartCountsOutweighTimes) {
  std::vector all = {Asserted("a", 0), Asserted("b", 0), Asserted("c", 0)};
  all[0].mutable_stream()->mutable_run()->set_launcher_restart(3);
  all[1].mutable_stream()->mutable_run()->set_launcher_restart(0);
  all[2].mutable_stream()->mutable_run()->set_launcher_restart(3);
  EXPECT_THAT(NumberAttempts(all), ElementsAre(3, 0, 3));
}

TEST(Attempts, ALogIsInEachAttemptOnce) {
  std::vector all = {Asserted("a", 0), Asserted("a", 1), Asserted("a", 2)};
  all[1].mutable_stream()->mutable_run()->set_restart_in_log(1);
  all[2].mutable_stream()->mutable_run()->set_generation("replaced");
  EXPECT_THAT(NumberAttempts(all), ElementsAre(0, 1, 2));
}

TEST(Attempts, ThoseOfOneFileKeepItsOrderWhateverTheTimesSay) {
  std::vector all = {Asserted("a", 1), Asserted("a", 2), Asserted("a", 0)};
  all[1].mutable_stream()->mutable_run()->set_restart_in_log(1);
  all[2].mutable_stream()->mutable_run()->set_restart_in_log(2);
  EXPECT_THAT(NumberAttempts(all), ElementsAre(0, 1, 2));
}

TEST(Attempts, ASummaryJoinsTheFailureThatItSumsUpInOutlinesToo) {
  std::vector all = {Asserted("a", 0), Asserted("a", 1)};
  all[1].mutable_stream()->mutable_run()->set_restart_in_log(1);
  for (v1::Observation& observation : all) {
    v1::Evidence& exit = *observation.add_evidence();
    exit.set_row("worker-exit");
    exit.set_pid(4100);
  }
  all[1].mutable_evidence(0)->set_host("node01");
  EXPECT_THAT(NumberAttempts(all), ElementsAre(0, 0));
  EXPECT_THAT(NumberAttempts(std::vector{Outline(all[0]), Outline(all[1])}), ElementsAre(0, 0));
}

TEST(Gathering, TheLogsOfOneRankAreOneProcessWithEachSiteOnce) {
  std::vector all = {Asserted("out"), Asserted("err"), Asserted("other", 0, 9)};
  all[0].mutable_writer()->set_rank(2);
  all[1].mutable_writer()->set_rank(2);
  all[2].mutable_writer()->set_rank(2);
  const std::vector<Process> processes = GatherAttempts(all).at(0).processes;
  ASSERT_EQ(processes.size(), 1);
  EXPECT_EQ(processes[0].identity.rank, 2);
  ASSERT_EQ(processes[0].asserts.size(), 2);
  EXPECT_EQ(processes[0].asserts[0].parts.size() + processes[0].asserts[1].parts.size(), 3);
}

TEST(Gathering, LinesOfNoRankInASharedStreamGetNone) {
  std::vector all = {Asserted("console"), TimedOut("console", 1)};
  all[1].set_speaker(0);
  for (v1::Observation& part : all) {
    part.mutable_writer()->add_named_ranks(0);
    part.mutable_writer()->add_named_ranks(1);
  }
  const std::vector<Process> processes = GatherAttempts(all).at(0).processes;
  ASSERT_EQ(processes.size(), 2);
  EXPECT_TRUE(processes[0].shared && processes[0].failed());
  EXPECT_EQ(processes[0].identity.rank, std::nullopt);
  EXPECT_TRUE(processes[1].victim());
}

TEST(Gathering, ALaunchersSummaryGivesARankItsHost) {
  std::vector all = {Asserted("worker"), InLog("console")};
  all[0].mutable_writer()->set_rank(9);
  all[1].set_speaker(9);
  v1::Evidence& exit = *all[1].add_evidence();
  exit.set_role(v1::Evidence::EXIT);
  exit.set_host("node3");
  const std::vector<Process> processes = GatherAttempts(all).at(0).processes;
  ASSERT_EQ(processes.size(), 1);
  EXPECT_EQ(processes[0].identity.host, "node3");
}

}  // namespace
}  // namespace firstfault::testing
