#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

// The lines of which the tests of verdicts build their logs.
namespace firstfault::testing {

// `form` takes the step.
inline std::string Steps(int from, int to, std::string_view form = "step {} loss 2.5\n") {
  std::string text;
  for (int step = from; step < to; ++step) text += fmt::format(fmt::runtime(form), step);
  return text;
}

inline std::string Timed(int from, int to, int seconds_each, int start = 0) {
  std::string text;
  for (int step = from, time = start; step < to; ++step, time += seconds_each) {
    text += fmt::format("2026-03-04 {:02}:{:02}:{:02} INFO step {} loss 2.5\n", time / 3600,
                        time / 60 % 60, time % 60, step);
  }
  return text;
}

inline std::string Traceback(std::string_view function, std::string_view error,
                             std::string_view prefix = "") {
  return fmt::format(
      "{0}Traceback (most recent call last):\n{0}  File \"train.py\", line 9, in {1}\n"
      "{0}    work()\n{0}{2}\n",
      prefix, function, error);
}
inline std::string Uncaught(std::string_view error) { return Traceback("<module>", error); }
inline std::string Caught(std::string_view error) { return Traceback("main", error); }

inline std::string WorkerExit(int code, int pid = 41) {
  return fmt::format(
      "E0304 api.py:874] failed (exitcode: {}) local_rank: 0 (pid: {}) of binary: python\n", code,
      pid);
}

inline constexpr char kKeyError[] = "KeyError: 'weight'";
inline constexpr char kOutOfMemory[] =
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.";
inline constexpr char kAssertLine[] =
    "/k.cu:7: f: block: [0,0,0], thread: [0,0,0] Assertion `i < n` failed.\n";
inline constexpr char kTimeLimit[] =
    "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-03-04T10:00:00 DUE TO TIME LIMIT ***\n";
inline constexpr char kWandbSummary[] =
    "wandb: Run summary:\nwandb:       epoch 3\nwandb:  train/loss 1.9\nwandb: global_step 540\n";

}  // namespace firstfault::testing
