#pragma once

#include <vector>

#include "decoder/formats/classified.h"

namespace firstfault {

// The evidence in a line such as
//
//   FIRSTFAULT_RECORD {"v":1,"kind":"nan","rank":2,"step":12,"phase":"forward"}
//
// There is none if the record is damaged, or is of a version or a kind that is not known.
std::vector<Classified> ReadProbeRecord(const Classified& line, bool keeps_context);

}  // namespace firstfault
