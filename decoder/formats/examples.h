#pragma once

#include "absl/status/status.h"
#include "decoder/formats/grammar.h"

namespace firstfault {

// Reads every row's examples as a log's lines are read, so that it also finds a row that an earlier
// one hides.
absl::Status CheckExamples(const Grammar& grammar, bool builtin_too);

}  // namespace firstfault
