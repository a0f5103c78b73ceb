// Stalls and plain crashes: real files and /proc, with the test deciding how much time has passed.

#include "agent/jobs/job_watch.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "absl/time/clock.h"
#include "report/build.h"
#include "tests/support/decoding.h"
#include "tests/support/job_logs.h"

namespace firstfault::testing {
namespace {

// This process plays the job, and holds its log open. With a parameter of true, the agent is
// restarted once the job has fallen silent.
class JobWatchTest : public ::testing::TestWithParam<bool>, public Sink {
 protected:
  JobWatchTest() {
    std::string folder =
        std::filesystem::canonical(std::filesystem::temp_directory_path()) / "job-watch-XXXXXX";
    folder_ = mkdtemp(folder.data());
    log_.open(Path());
    Start({});
    Pass(1);
  }
  ~JobWatchTest() override { std::filesystem::remove_all(folder_); }

  void Observe(std::vector<v1::Observation> observations) override {
    std::ranges::move(observations, std::back_inserter(snapshots_));
  }
  void Cover(const v1::JobCoverage& /*coverage*/) override {}

  std::string Path() const { return folder_ + "/train.log"; }

  void Start(const v1::Checkpoint& saved) {
    jobs_.reset();
    watcher_.emplace(WatcherOptions{.finder = {{Path()}}, .use_inotify = false}, reader_);
    watcher_->Restore(saved, now_);
    jobs_.emplace(JobWatchOptions{.state_dir = folder_, .stale_after = absl::Hours(1)}, reader_,
                  *watcher_, *this, [] {});
  }

  void MaybeRestart() {
    if (!GetParam()) return;
    v1::Checkpoint saved;
    watcher_->Save(saved);
    Start(saved);
  }

  void Pass(int seconds) {
    for (int i = 0; i < seconds; ++i) {
      now_ += absl::Seconds(1);
      watcher_->LookEverywhere();
      watcher_->Step(now_);
      watcher_->Deliver(*jobs_);
      jobs_->Step(now_);
    }
  }

  void Print(const std::string& text) {
    std::ofstream(Path(), std::ios::app) << text;
    std::filesystem::last_write_time(Path(),
                                     std::chrono::file_clock::from_sys(absl::ToChronoTime(now_)));
  }

  void Work(int from, int to, int seconds_each = 1) {
    for (int step = from; step < to; ++step) {
      Print(Steps(step, step + 1));
      Pass(seconds_each);
    }
  }

  v1::JobReport Report() const { return BuildReport("job", Merged(snapshots_), {}, {}); }

  const Reader reader_{DefaultGrammar(), *Naming::Create({.job = "job"}, {}), "host"};
  std::string folder_;
  std::ofstream log_;
  absl::Time now_ = absl::Now();
  std::optional<Watcher> watcher_;
  std::optional<JobWatch> jobs_;
  std::vector<v1::Observation> snapshots_;
};

INSTANTIATE_TEST_SUITE_P(Restarted, JobWatchTest, ::testing::Bool());

TEST_P(JobWatchTest, AnExceptionIsConfirmedOnceNoProcessHasTheLogOpen) {
  Work(0, 5);
  Print(Uncaught(kKeyError));
  Pass(20);
  EXPECT_FALSE(Report().cause().confirmed());
  MaybeRestart();
  log_.close();
  Pass(20);
  EXPECT_TRUE(Report().cause().confirmed());
  EXPECT_EQ(Report().attempts_size(), 1);
}

TEST_P(JobWatchTest, AnExceptionThatAStepFollowedIsNeverConfirmed) {
  Work(0, 5);
  Print(Uncaught(kKeyError));
  Work(5, 6, 10);
  MaybeRestart();
  log_.close();
  Pass(40);
  EXPECT_FALSE(Report().cause().confirmed());
}

TEST_F(JobWatchTest, WhereNoWriterCanBeSeenOnlyMinutesOfSilenceConfirm) {
  log_.close();
  Work(0, 10);
  Print(Uncaught(kKeyError));
  Pass(280);
  EXPECT_FALSE(Report().cause().confirmed());
  Pass(40);
  EXPECT_TRUE(Report().cause().confirmed());
}

TEST_P(JobWatchTest, SilenceIsAStallAfterAMinuteUntilWorkResumes) {
  Work(0, 20);
  Pass(25);
  MaybeRestart();
  Pass(25);
  EXPECT_EQ(Report().concerns_size(), 0);
  Pass(45);
  EXPECT_EQ(Report().verdict(),
            "no failure seen, but it has been stalled for over 60 s after step 19");
  EXPECT_EQ(Report().outcome(), v1::NO_FAILURE_SEEN);
  MaybeRestart();
  Pass(5);
  // The first evidence renames the log's generation.
  Print(Caught(kKeyError));
  Work(20, 30);
  EXPECT_EQ(Report().attempts_size(), 1);
  EXPECT_EQ(Report().concerns_size(), 0);
}

TEST_P(JobWatchTest, AJobThatHasGoneIsNotStalled) {
  Work(0, 10);
  Pass(80);
  ASSERT_EQ(Report().concerns_size(), 1);
  MaybeRestart();
  log_.close();
  Pass(20);
  EXPECT_EQ(Report().concerns_size(), 0);
}

TEST_F(JobWatchTest, AJobIsJudgedByItsOwnLongestPause) {
  Work(0, 6, 30);
  Pass(100);
  EXPECT_EQ(Report().concerns_size(), 0);
  Pass(40);
  EXPECT_EQ(Report().concerns_size(), 1);
}

TEST_F(JobWatchTest, ACheckpointThatIsBeingSavedGetsLonger) {
  Work(0, 10);
  Print("Saving checkpoint to /ckpt/step_9\n");
  Pass(300);
  EXPECT_EQ(Report().concerns_size(), 0);
}

TEST_F(JobWatchTest, StepsThatABufferGaveAtOnceAreNoRhythm) {
  Print(Steps(0, 200));
  Pass(200);
  EXPECT_EQ(Report().concerns_size(), 0);
}

TEST_F(JobWatchTest, StoredNotesOpen) {
  const auto stored = [](const char* name) {
    return ReadNote(std::string(LOGS_DIR "/../stored/notes/") + name);
  };
  KnownJobs ended;
  ended["j1"].last_write = now_;
  JobProcesses host;
  snapshots_.clear();
  // The sample's job was stalled, and is gone by now.
  EXPECT_TRUE(Silences(reader_, stored("rhythms-1")).Step(now_, ended, host, *this));
  Crashes crashes(reader_, stored("exceptions-1"));
  ended["j1"].own_disk = false;
  for (int i = 0; i < 40; ++i) crashes.Step(now_ + absl::Seconds(10 * i), ended, host, *this);
  ASSERT_EQ(snapshots_.size(), 2U);
  EXPECT_EQ(snapshots_[0].evidence(0).text(), "[firstfault] no longer stalled");
  EXPECT_EQ(snapshots_[1].evidence(0).row(), "log-ended");
}

}  // namespace
}  // namespace firstfault::testing
