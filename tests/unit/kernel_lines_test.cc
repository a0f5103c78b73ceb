// Which of the kernel's lines that a job printed are about that job.

#include <gtest/gtest.h>

#include "absl/strings/str_join.h"
#include "tests/support/decoding.h"
#include "tests/support/job_logs.h"

namespace firstfault::testing {
namespace {

constexpr char kLostGpu[] = "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n";
constexpr char kOomKill[] = "Out of memory: Killed process 5 (python)\n";
constexpr char kExited[] = "[firstfault] the job exited with status 1\n";
constexpr char kLaunchFailure[] = "RuntimeError: CUDA error: unspecified launch failure\n";

std::string Syslog(std::string_view host, std::string_view text = kLostGpu,
                   std::string_view date = "Mar  4 03:14:15") {
  return fmt::format("{} {} kernel: {}", date, host, text);
}

// "xid-bus on n2".
std::string BlameIn(const std::string& log) {
  const v1::Cause cause = ReportOn(log).cause();
  return cause.reason() + (cause.hosts().empty() ? "" : " on " + absl::StrJoin(cause.hosts(), ","));
}

TEST(KernelLines, AnotherHostsLineIsNotWhyAJobEnded) {
  EXPECT_EQ(BlameIn(Syslog("n33") + kExited), "bad-exit");
  EXPECT_EQ(BlameIn(Syslog("n33") + Steps(0, 9) + kExited), "bad-exit");
  EXPECT_EQ(BlameIn(Syslog("n33") + "Starting training\n" + Steps(0, 9) + kExited), "bad-exit");
  EXPECT_EQ(BlameIn(std::string("n33: [  100.5] ") + kLostGpu + kExited), "bad-exit");
  EXPECT_EQ(BlameIn(Syslog("n33") + kTimeLimit), "time-limit");
  EXPECT_EQ(BlameIn(Syslog("n33") + "srun: error: n2: task 1: Exited with exit code 1\n"),
            "bad-exit on n2");
  EXPECT_EQ(BlameIn(Syslog("n33", kOomKill) + kExited), "bad-exit");
  EXPECT_EQ(BlameIn(Syslog("n33", kOomKill) + Uncaught("MyError: no")), "exception");
}

TEST(KernelLines, ALineCountsOnAHostOfTheJobOrWhereTheJobFeltIt) {
  EXPECT_EQ(BlameIn(Syslog("n2") + "srun: error: n2: task 1: Exited with exit code 1\n"),
            "xid-bus on n2");
  EXPECT_EQ(BlameIn(kLaunchFailure + Syslog("n2") + kExited), "xid-bus on n2");
  EXPECT_EQ(BlameIn("run.sh: line 3: 5 Killed  python\n" + Syslog("n2", kOomKill)),
            "oom-kill on n2");
  EXPECT_EQ(BlameIn(Syslog("n2")), "xid-bus on n2");
}

TEST(KernelLines, NeitherOfTwoUnknownHostsIsPicked) {
  const v1::Cause cause = ReportOn(kLaunchFailure + Syslog("n2") + Syslog("n3")).cause();
  EXPECT_EQ(cause.kind(), v1::Cause::GPU_FAULT);
  EXPECT_TRUE(cause.hosts().empty());
}

TEST(KernelLines, AnUnknownHostIsNotNamedForAJobThatOnlyMadeSteps) {
  const v1::Cause cause = ReportOn(Steps(0, 9) + Syslog("n2")).cause();
  EXPECT_TRUE(cause.hosts().empty());
  EXPECT_EQ(cause.doubt(), "nothing else shows that the job failed, or ran on n2");
}

TEST(KernelLines, ALineFromDaysBeforeTheJobsOwnExplainsNothing) {
  const auto kind_with = [](const std::string& line) {
    return ReportOn(Timed(0, 9, 1) + kLaunchFailure + line).cause().kind();
  };
  for (const std::string& old :
       {Syslog("n2", kLostGpu, "Mar  1 00:00:09"), Syslog("n2", kLostGpu, "Dec 30 00:00:09"),
        Syslog("n2", kLostGpu, "2026-03-01T00:00:09.003+00:00"),
        std::string("[Sun Mar  1 00:00:09 2026] ") + kLostGpu,
        std::string("kern  :warn  : 2026-03-01T00:00:09,498559+00:00 ") + kLostGpu}) {
    EXPECT_EQ(kind_with(old), v1::Cause::GPU_FAULT) << old;
  }
  // The two may be in different time zones.
  EXPECT_EQ(kind_with(Syslog("n2", kLostGpu, "Mar  3 16:00:09")), v1::Cause::GPU_HARDWARE);
}

}  // namespace
}  // namespace firstfault::testing
