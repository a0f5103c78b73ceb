#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "decoder/fast/prefilter.h"
#include "decoder/formats/shaped.h"

// Ordinary lines that show a job at work, or a run starting.
namespace firstfault {

enum class Activity : std::uint8_t { kNone, kWork, kStart };

Activity ActivityOf(const Shaped& text);
// Whether any of these lines does.
bool ShowsWork(std::string_view lines);
// False if ActivityFilter finds nothing in the line.
bool MayShowActivity(const Shaped& line);
// True only if a raw line shows none, whatever words it has.
bool IsIdle(const Shaped& raw);
// Every line that shows some activity has one of these.
const Prefilter& ActivityFilter();

// 48211 from "step 48211 loss 1.93".
std::optional<std::uint64_t> StepOf(std::string_view text);

}  // namespace firstfault
