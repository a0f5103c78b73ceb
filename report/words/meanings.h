#pragma once

#include <span>

#include "firstfault/v1/model.pb.h"

namespace firstfault {

// Line numbers move between releases, so a row matches the condition and the place. The first row
// that matches is used.
struct Meaning {
  const char* condition;  // Searched for in the condition, or in the message if there is none.
  const char* place;      // Searched for in "FILE FUNCTION".
  const char* example;    // "FILE: CONDITION". A test checks that it gets this row.
  const char* means;
  const char* advice;
};
std::span<const Meaning> Meanings();

// Sets `meaning` and `advice` if the finding is a well-known assert.
void Explain(v1::Finding& finding);

}  // namespace firstfault
