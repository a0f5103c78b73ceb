#pragma once

#include "decoder/read/reading.h"

// Readers of what hosts print over several lines. A bool says whether the piece was the reader's.
namespace firstfault {

inline constexpr char kAssertionReportStart[] = "GPU assertion failure message = ";
inline constexpr char kSummaryStart[] = "ChildFailedError:";
inline constexpr char kRootCause[] = "Root Cause (first observed failure):";

// PyTorch's report of device-side assertions.
bool ReadAssertionReport(const Piece& piece, Reading& reading);
// torchrun's summary of its failed workers.
bool ReadLauncherSummary(const Piece& piece, Reading& reading);
// Tracebacks, and every single line that a row describes.
bool ReadEvidence(const Piece& piece, Reading& reading);
// Notes it if the log ends inside the traceback of an uncaught exception.
void FinishTraceback(Reading& reading);

}  // namespace firstfault
