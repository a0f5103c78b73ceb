#pragma once

#include "decoder/records/reading.h"

// Readers of what hosts print over several lines. A bool says whether the piece was the reader's.
namespace firstfault {

// PyTorch's report of device-side assertions.
bool ReadAssertionReport(const Piece& piece, Reading& reading);
// torchrun's summary of its failed workers.
bool ReadLauncherSummary(const Piece& piece, const Marks& marks, Reading& reading);
// Tracebacks, and every single line that a rule describes.
// Adds a line to the message of its writer's last exception. The other readers get the line too.
void ReadMessage(const Piece& piece, const Marks& marks, Reading& reading);
bool ReadEvidence(const Piece& piece, const Marks& marks, Reading& reading);
// Whether what has been read ends inside a traceback that may be the job's end.
bool EndsInTraceback(const Reading& reading);

}  // namespace firstfault
