#pragma once

#include <cstdint>
#include <optional>

#include "decoder/formats/step_line.h"
#include "firstfault/v1/model.pb.h"

// Keeps any number of steps in bounded room.
namespace firstfault {

enum class Move : std::uint8_t {
  kStays,
  kAdvances,
  kFallsBack,
};

// How the line stands to the stretch's last step.
Move MoveOf(const v1::Stretch& stretch, const WorkLine& line);

// Takes the stretch's first line, or one that advances it. `clock` is the line's time of day, and
// `waited` how long a live reader waited for it.
// Returns whether the line's own times show that it came later than the one before.
bool Advance(const WorkLine& line, std::optional<double> clock, std::optional<double> waited,
             v1::Stretch& stretch);

// Makes room for one more. False if all are still in use.
bool MakeRoomForStretch(v1::Work& work);
void CloseStretch(v1::Stretch& stretch);
void CloseStretches(v1::Work& work);

// Takes out of `work` what came from `line` on, where the tally stood at `tally`.
v1::Work SplitWork(std::uint64_t line, const v1::WorkTally& tally, v1::Work& work);

}  // namespace firstfault
