#pragma once

#include <optional>
#include <string>

#include "firstfault/v1/report.pb.h"
#include "report/progress/stretches.h"

namespace firstfault {

// How far an attempt got. Nothing if its logs have no steps.
std::optional<v1::Progress> ProgressOf(Works works, const Training& training);

// The latest checkpoint that is whole. If the attempt `went_nan`, it must be known to be from
// before.
std::optional<v1::Save> LastGoodSave(Works works, bool went_nan);

// Adds where to resume from, and the work that is lost by that.
void AddLostWork(const v1::Save& save, const Training& training, v1::Progress& progress);

// "step 1,203 of 5,000", or "epoch 3".
std::string PositionInWords(const v1::Progress& progress);
// "/ckpt/1200", or "the checkpoint of step 1,200".
std::string SaveInWords(const v1::Save& save);
// As Progress.summary.
std::string ProgressInWords(const v1::Progress& progress);

}  // namespace firstfault
