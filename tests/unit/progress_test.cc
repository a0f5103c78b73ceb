// How far a job got, where to resume, and the concerns.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/decoding.h"
#include "tests/support/job_logs.h"

namespace firstfault::testing {
namespace {

std::string ProgressIn(std::string_view log) { return ReportOn(log).progress().summary(); }

std::string ConcernsIn(std::string_view log) {
  std::string text;
  const v1::JobReport report = ReportOn(log);
  for (const v1::Concern& it : report.concerns()) text += it.kind() + ": " + it.summary();
  return text;
}

std::string Bar(int from, int to, int total) {
  std::string text;
  for (int step = from; step <= to; ++step) {
    text += fmt::format("\r{:3}%|###   | {}/{} [{:02}:{:02}<10:00,  2.00s/it]", 100 * step / total,
                        step, total, step / 30, 2 * step % 60);
  }
  return text;
}

TEST(Progress, ALogThatStopsShortSaysSo) {
  const v1::JobReport report = ReportOn(Steps(1, 1204, "step {}/5000 loss 1.93\n"));
  EXPECT_EQ(report.verdict(), "no failure seen; the log ends at step 1,203 of 5,000");
  EXPECT_FALSE(report.progress().finished());
}

TEST(Progress, IsAbsentWhereThereAreNoSteps) {
  EXPECT_FALSE(
      ReportOn("steps: 1000\nStep 1: load\nStep 2: train\n" + Bar(0, 9, 9) + "\n" + kWandbSummary)
          .has_progress());
}

TEST(Progress, TheTrainersLossGoesWithItsBarAndNotWithAnEvaluations) {
  EXPECT_EQ(ProgressIn(Bar(0, 100, 400) + "\n{'loss': 2.25, 'epoch': 0.25}\n" + Bar(0, 8, 8) +
                       "\n{'eval_loss': 9.0, 'epoch': 0.25}\n" + Bar(101, 120, 400) + "\n" +
                       Bar(0, 3, 8)),
            "step 120 of 400 in epoch 0.25, loss 2.25, 2 s a step");
}

TEST(Progress, StepsGoOnAcrossEpochs) {
  std::string log;
  for (int epoch = 1; epoch <= 3; ++epoch)
    log += fmt::format("Epoch {}/3\n50/50 - 3s - 60ms/step - loss: 0.{}\n", epoch, 9 - epoch);
  const v1::Progress progress = ReportOn(log).progress();
  EXPECT_EQ(progress.summary(), "finished at step 50 of 50 in epoch 3 of 3, loss 0.6");
  EXPECT_EQ(progress.series().rbegin()->step(), 150);
}

TEST(Progress, AFailureGivesTheLastWholeCheckpointAndTheWorkLost) {
  EXPECT_EQ(
      ProgressIn(Timed(0, 101, 10) + "Saving checkpoint to /ckpt/step_100\n" +
                 Timed(101, 201, 10, 1010) + "Saving checkpoint to /ckpt/step_200\n" +
                 Uncaught("OSError: [Errno 28] No space left on device")),
      "step 200, loss 2.5, 10 s a step; resume from /ckpt/step_100, 100 steps (17 min) before");
}

TEST(Progress, ACheckpointThatFailedOrWasOverwrittenIsNotResumedFrom) {
  const auto resume = [](const std::string& first, const std::string& second) {
    return ReportOn(Steps(0, 9) + first + Steps(9, 19) + second + Steps(19, 22) + kTimeLimit)
        .progress()
        .resume_from()
        .path();
  };
  const std::string first = "Saved checkpoint to ck/step_8.pt\n";
  EXPECT_EQ(resume(first, "Saving checkpoint to ck/step_18.pt\nError saving checkpoint: full\n"),
            "ck/step_8.pt");
  EXPECT_EQ(resume(first, "No improvement, not saving checkpoint\n"), "ck/step_8.pt");
  EXPECT_FALSE(ReportOn(Steps(0, 9) + "Saved checkpoint to last.pt\n" + Steps(9, 12) +
                        Steps(12, 19, "step {} loss nan\n") + "Saved checkpoint to last.pt\n")
                   .progress()
                   .has_resume_from());
}

TEST(Progress, AClosingSummaryLeavesAJobFinished) {
  EXPECT_EQ(ProgressIn(Steps(0, 9) + "Training completed\n  epoch = 3.0\n  train_loss = 1.9\n"),
            "finished at step 8, loss 2.5");
}

TEST(Progress, EachAttemptHasItsOwn) {
  const v1::JobReport report =
      ReportOn(Steps(0, 50) + Uncaught(kKeyError) + WorkerExit(1) + Steps(0, 7));
  EXPECT_EQ(report.progress().step(), 49);
  ASSERT_EQ(report.attempts_size(), 2);
  EXPECT_EQ(report.attempts(1).progress().step(), 6);
}

TEST(Progress, TakesBoundedRoomAndKeepsItsEnds) {
  std::string log = Steps(0, 20000);
  for (int i = 0; i < 200; ++i)
    log += Steps(0, 100, "batch {} loss 1\n") + fmt::format("Saved checkpoint to a/{}\n", i);
  const std::vector<v1::Observation> parts = Merged(Snapshots(log, {}));
  ASSERT_EQ(parts.size(), 1);
  EXPECT_LT(parts[0].ByteSizeLong(), 20000);
  const v1::Work& work = parts[0].work();
  EXPECT_EQ(work.stretches(0).last().number(), 19999);
  EXPECT_EQ(work.stretches().rbegin()->last().number(), 99);
  EXPECT_EQ(work.saves().rbegin()->path(), "a/199");
}

TEST(Concerns, ALossThatStaysNanIsOne) {
  EXPECT_EQ(ConcernsIn(Steps(0, 9) + Steps(9, 12, "step {} loss nan\n")),
            "NAN: the loss has been NaN since step 9");
}

TEST(Concerns, ANanGoesAwayWithAFiniteLoss) {
  EXPECT_EQ(ConcernsIn(Steps(0, 9, "step {} loss nan\n") + Steps(9, 10)), "");
}

TEST(Concerns, SkippedStepsAndAnUnusedMetricAreNone) {
  EXPECT_EQ(ConcernsIn(Steps(0, 12, "step {} loss 2.5 grad_norm inf\n")), "");
  EXPECT_EQ(ConcernsIn(Steps(0, 50, "step {} aux_loss nan loss 2.5 val loss nan\n")), "");
}

TEST(Concerns, TheTrainerShowsANanAsALossOfZero) {
  EXPECT_EQ(ConcernsIn("{'loss': 2.0, 'grad_norm': 1.0, 'epoch': 0.1}\n" +
                       Steps(2, 6, "{{'loss': 0.0, 'grad_norm': nan, 'epoch': 0.{}}}\n")),
            "NAN: the gradient norm has been NaN or infinite since epoch 0.2");
}

TEST(Concerns, ANanNamesTheRankThatHadItFirst) {
  const v1::JobReport report =
      ReportOn(Steps(0, 3, "[rank0]: step {0} loss 2\n[rank1]: step {0} loss 2\n") +
               "[rank0]: step 3 loss 2\n[rank1]: step 3 loss nan\n" +
               Steps(4, 9, "[rank0]: step {0} loss nan\n[rank1]: step {0} loss nan\n"));
  ASSERT_EQ(report.concerns_size(), 1);
  EXPECT_THAT(report.concerns(0).ranks(), ::testing::ElementsAre(1));
}

TEST(Concerns, AJobThatWentNanIsNeverToldToResumeFromALaterCheckpoint) {
  const v1::JobReport report = ReportOn(Steps(0, 9) + "Saved checkpoint to /ckpt/step_8\n" +
                                        Steps(9, 12) + Steps(12, 17, "step {} loss nan\n") +
                                        "Saved checkpoint to /ckpt/step_16\n" + kTimeLimit);
  EXPECT_EQ(report.progress().resume_from().path(), "/ckpt/step_8");
  EXPECT_THAT(report.next_step(), ::testing::HasSubstr("no later than /ckpt/step_8"));
  EXPECT_THAT(report.next_step(), ::testing::Not(::testing::HasSubstr("last checkpoint")));
}

TEST(Concerns, NoGpuHoldsOnlyIfTheJobWentOn) {
  const std::string warning = "a.py:1: UserWarning: CUDA initialization: CUDA driver is too old.\n";
  EXPECT_EQ(
      ConcernsIn(warning + Steps(0, 3)),
      "NO_GPU: CUDA failed to start (CUDA driver is too old), and the job went on without a GPU");
  EXPECT_EQ(ConcernsIn(warning + Uncaught("RuntimeError: No CUDA GPUs are available")), "");
}

TEST(Concerns, StepsThatStaySlowAreOneAndAPauseIsNone) {
  const std::string usual = Timed(0, 200, 4);
  EXPECT_THAT(ConcernsIn(usual + Timed(200, 260, 12, 800)),
              ::testing::StartsWith("SLOWED: steps have taken 12 s instead of 4 s since step "));
  EXPECT_EQ(ConcernsIn(usual + Timed(200, 210, 4, 4000)), "");
  EXPECT_EQ(ConcernsIn(usual + Timed(200, 260, 12, 800) + Timed(260, 300, 4, 1520)), "");
}

}  // namespace
}  // namespace firstfault::testing
