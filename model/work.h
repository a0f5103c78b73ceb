#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "firstfault/v1/model.pb.h"

namespace firstfault {

// What came between two places in one file.
inline v1::WorkTally Between(const v1::WorkTally& earlier, const v1::WorkTally& later) {
  const auto rise = [&](std::uint32_t (v1::WorkTally::*count)() const) {
    return (later.*count)() - std::min((later.*count)(), (earlier.*count)());
  };
  v1::WorkTally between;
  between.set_steps(rise(&v1::WorkTally::steps));
  between.set_prompt_steps(rise(&v1::WorkTally::prompt_steps));
  between.set_other_work(rise(&v1::WorkTally::other_work));
  between.set_lines(rise(&v1::WorkTally::lines));
  between.set_starts(rise(&v1::WorkTally::starts));
  between.set_finishes(rise(&v1::WorkTally::finishes));
  between.set_finished(later.finished() && between.finishes() > 0);
  return between;
}

// The number of the step that was printed last, unless a bare bar printed it.
inline std::optional<std::uint32_t> LatestStep(const v1::Work& work) {
  const v1::Stretch* latest = nullptr;
  for (const v1::Stretch& it : work.stretches()) {
    const bool counts =
        it.last().has_number() && !it.bare() && (it.lines() > 1 || it.last().has_loss());
    if (counts && (latest == nullptr || it.steps_before() >= latest->steps_before())) latest = &it;
  }
  return latest == nullptr ? std::nullopt : std::optional(latest->last().number());
}

// The `counter` of a stretch whose lines number their batches.
inline constexpr char kBatchCounter[] = "batch";

// syslog's dates have no year, so a `kernel_time` puts them in this one, which has every date.
inline constexpr int kYearOfSyslog = 2000;

// One or two steps may have been under way, on other ranks, when an error came.
inline constexpr std::uint32_t kFewSteps = 3;
// More ordinary lines than a program prints as it exits.
inline constexpr std::uint32_t kManyLines = 99;
// Python holds back 8 KiB of a process's stdout until it exits, so up to this many lines that
// follow a traceback may be older than it.
inline constexpr std::uint32_t kBufferedLines = 256;

// A job that is told to stop may go on for a while, to reach a checkpoint.
inline constexpr std::uint32_t kStepsOfGrace = 1024;

// Whether the work cannot have been done before the earlier place, and only printed after it.
inline bool IsNewWork(const v1::WorkTally& between) {
  return between.prompt_steps() >= kFewSteps || between.steps() >= kBufferedLines ||
         between.other_work() >= kBufferedLines;
}

}  // namespace firstfault
