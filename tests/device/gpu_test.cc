// Makes real kernels fail, and reads their output with the decoder's parser.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <csignal>
#include <string>
#include <vector>

#include "tests/device/program_run.h"
#include "tests/device/scenario_sizes.h"

namespace firstfault {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

class GpuTest : public ::testing::TestWithParam<std::string> {
 protected:
  static ProgramRun Scenario(const std::string& name, std::string_view environment = "") {
    return RunProgram("failing_kernels_" + GetParam() + " " + name, environment);
  }

  static std::string FatalError() {
    return GetParam() == "printf" ? "cudaErrorAssert" : "cudaErrorLaunchFailure";
  }

  static void ExpectOneReportPerSite(const ProgramRun& run) {
    SCOPED_TRACE(run.text);
    EXPECT_EQ(run.result, FatalError());
    EXPECT_TRUE(ValuesArrived(run));
    EXPECT_EQ(run.records.size(), run.sites.size());
    EXPECT_LE(run.lines.size(), 7);
    for (const DeviceRecord& record : run.records) {
      EXPECT_EQ(record.rank, kRank);
      EXPECT_EQ(record.device, 0);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Transport, GpuTest, ::testing::Values("printf", "mailbox"),
                         [](const auto& transport) { return transport.param; });

TEST_P(GpuTest, MillionThreadsGiveOneRecord) { ExpectOneReportPerSite(Scenario("million")); }

TEST_P(GpuTest, DivergentWarps) { ExpectOneReportPerSite(Scenario("divergent")); }

TEST_P(GpuTest, TwoStreams) { ExpectOneReportPerSite(Scenario("two-streams")); }

TEST_P(GpuTest, InitReachesSharedLibraries) { ExpectOneReportPerSite(Scenario("shared-library")); }

TEST_P(GpuTest, BlockDoesNotRunPastItsBarrier) {
  const ProgramRun run = Scenario("barrier");
  ExpectOneReportPerSite(run);
  EXPECT_THAT(run.text, Not(HasSubstr("ran past the barrier")));
}

TEST_P(GpuTest, SitesThatFailTogetherBothReport) {
  for (const char* name : {"two-sites", "two-units-at-once"}) {
    const ProgramRun run = Scenario(name);
    ExpectOneReportPerSite(run);
    EXPECT_THAT(run.records, SizeIs(2)) << name;
  }
}

TEST_P(GpuTest, GraphKeepsItsLaunchSite) {
  const ProgramRun run = Scenario("graph");
  ExpectOneReportPerSite(run);
  ASSERT_THAT(run.records, SizeIs(1));
  EXPECT_EQ(run.launches.at(run.records[0].launch_token.value()).function, "Graph");
}

TEST_P(GpuTest, RecordNamesTheLaunchThatFailed) {
  const ProgramRun run = Scenario("launch-sites");
  ASSERT_THAT(run.records, SizeIs(1)) << run.text;
  const DeviceLaunch& launch = run.launches.at(run.records[0].launch_token.value());
  EXPECT_THAT(launch.file, EndsWith("failing_kernels.cu"));
  EXPECT_EQ(launch.kernel, "Traced");
  EXPECT_THAT(run.lines,
              Contains("expect line " + std::to_string(launch.line) + " stream " + launch.stream));
}

TEST_P(GpuTest, WorksAfterDeviceReset) {
  const ProgramRun run = Scenario("after-reset");
  ExpectOneReportPerSite(run);
  EXPECT_THAT(run.launches, SizeIs(1));
}

TEST_P(GpuTest, CarriesEveryTypeAndCoordinate) {
  const ProgramRun run = Scenario("every-type");
  ASSERT_THAT(run.Outcomes(),
              ElementsAre("fatal: 100%s {`-7`} true 200 0.1 -2.5e+300 1.5 -3.25 0xbeef0"));
  const DeviceRecord& record = run.records[0];
  EXPECT_EQ(run.sites.at(record.site_token).condition, "number % 2 == int{0}");
  EXPECT_THAT(record.block, ElementsAre(2, 3, 4));
  EXPECT_THAT(record.thread, ElementsAre(5, 6, 7));
  EXPECT_GT(record.gpu_time_ns, 0);
  EXPECT_EQ(record.rank, std::nullopt);
  EXPECT_THAT(run.text, HasSubstr(" (-7, 1, 200, 0.100000001, -2.5000000000000001e+300, 1.5, "
                                  "-3.25, 0xbeef0)\n"));
}

TEST_P(GpuTest, LongestLineArrivesWhole) {
  const ProgramRun run = Scenario("long-text");
  EXPECT_THAT(run.Outcomes(), ElementsAre(EndsWith("...")));
  for (const std::string& line : run.lines) EXPECT_LT(line.size(), 1024);
}

TEST_P(GpuTest, ChecksWarnByDefaultAndTheKernelGoesOn) {
  const ProgramRun run = Scenario("groups");
  EXPECT_EQ(run.result, "cudaSuccess");
  EXPECT_THAT(run.lines, ::testing::IsSupersetOf({"sum 11", "sum 12"}));
  EXPECT_THAT(run.Outcomes(),
              ElementsAre("warning: index 1000 is past 1000", "warning: offset -4 is negative"));
}

TEST_P(GpuTest, OneGroupWarnsWhileTheRestAreFatal) {
  const ProgramRun run = Scenario("groups", "FIRSTFAULT_CHECKS=fatal,indices=warn");
  EXPECT_EQ(run.result, FatalError());
  EXPECT_THAT(run.Outcomes(),
              ElementsAre("warning: index 1000 is past 1000", "fatal: offset -4 is negative"));
}

TEST_P(GpuTest, SilentChecksStillYieldTheirCondition) {
  EXPECT_THAT(Scenario("groups", "FIRSTFAULT_CHECKS=silent").lines,
              ElementsAre("sum 11", "sum 12", StartsWith("result cudaSuccess")));
}

TEST_P(GpuTest, ModeChangesWhileRunning) {
  const ProgramRun run = Scenario("warn-then-fatal");
  EXPECT_THAT(run.Outcomes(),
              ElementsAre("warning: index 1000 is past 1000", "fatal: index 1001 is past 1000"));
  EXPECT_EQ(run.site_lines, 2);
}

TEST_P(GpuTest, MillionLaunchesStayWithinTheBudget) {
  const ProgramRun run = Scenario("million-launches");
  EXPECT_EQ(run.result, "cudaSuccess");
  EXPECT_EQ(run.site_lines, 1);
  EXPECT_THAT(run.records, Not(IsEmpty()));
  EXPECT_LE(run.records.size(), 1 + std::log2(1 + run.milliseconds / 1000));
}

TEST(PrintfGpuTest, NeedsNoHostCallAndAgreesWithTheDriversLine) {
  const ProgramRun run = RunProgram("failing_kernels_printf without-init");
  ASSERT_TRUE(ValuesArrived(run)) << run.text;
  const DeviceRecord& record = run.records[0];
  const DeviceSite& site = run.sites.at(record.site_token);
  EXPECT_EQ(record.device, std::nullopt);
  EXPECT_THAT(run.lines,
              Contains(site.file + ":" + std::to_string(site.line) + ": Lookup: block: [" +
                       std::to_string(record.block[0]) + ",0,0], thread: [" +
                       std::to_string(record.thread[0]) + ",0,0] Assertion `row < rows` failed."));
}

TEST(MailboxGpuTest, StillEndsTheKernelWithoutInit) {
  EXPECT_EQ(RunProgram("failing_kernels_mailbox without-init").result, "cudaErrorLaunchFailure");
}

TEST(MailboxGpuTest, PrintsWhileTheProgramIsStuck) {
  const ProgramRun run = RunProgram("failing_kernels_mailbox stuck-host");
  EXPECT_EQ(run.status, 128 + SIGALRM);
  EXPECT_TRUE(ValuesArrived(run)) << run.text;
}

TEST_P(GpuTest, UnitWithWgmmaReportsThroughItsMailbox) {
  const ProgramRun run = Scenario("wgmma");
  if (run.status == kSkippedStatus) GTEST_SKIP() << "needs a Hopper GPU";
  EXPECT_EQ(run.result, "cudaErrorLaunchFailure");
  EXPECT_THAT(run.Outcomes(), ElementsAre("fatal: tile = -9, 0 = 0"));
}

}  // namespace
}  // namespace firstfault

int main(int argc, char** argv) {
  ::testing::InitGoogleMock(&argc, argv);
  if (firstfault::RunProgram("failing_kernels_printf nothing").status ==
      firstfault::kSkippedStatus) {
    std::puts("skipped: no GPU");
    return firstfault::kSkippedStatus;
  }
  return RUN_ALL_TESTS();
}
