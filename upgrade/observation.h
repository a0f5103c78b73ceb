#pragma once

#include "decoder/formats/grammar.h"
#include "firstfault/v1/model.pb.h"

namespace firstfault {

// Whether it has the errors and exits that release 0.1 recorded in place of evidence.
bool HasRetiredFields(const v1::Observation& observation);

// Brings an observation that release 0.1 or 0.2 stored up to date: it turns those into evidence,
// and masks secrets. Returns whether anything changed.
bool Upgrade(const Grammar& grammar, v1::Observation& observation);

}  // namespace firstfault
