#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "decoder/evidence/classified.h"
#include "decoder/fast/prefilter.h"

namespace firstfault {

// Takes a line with no prefixes. One that ends a traceback is an exception at the least.
std::optional<Classified> Classify(const Shaped& text, bool ends_traceback = false);
// False if no row matches any text of this shape, once it is trimmed.
bool MayHaveRow(std::string_view text);

// For evidence that a reader puts together from several lines.
Classified FromRow(std::string_view name, std::string_view text);
Classified FromExit(const v1::WorkerExit& exit, std::string_view text);

// Whether the logger that wrote this calls it a warning.
bool IsWarning(std::string_view text);

const std::vector<const EvidenceRow*>& EvidenceRows();
// What makes a line worth classifying.
std::vector<Literal> EvidenceLiterals();

}  // namespace firstfault
