#pragma once

#include <optional>
#include <string_view>

#include "decoder/formats/classified.h"
#include "decoder/formats/grammar.h"

namespace firstfault {

// Takes a line with no prefixes, and its marks. One that ends a traceback is an exception at the
// least.
std::optional<Classified> Classify(const Grammar& grammar, const Marks& marks,
                                   std::string_view text, bool ends_traceback = false);
inline std::optional<Classified> Classify(const Grammar& grammar, std::string_view text) {
  return Classify(grammar, grammar.MarksIn(text), text);
}

// For evidence that a reader puts together from several lines.
inline Classified FromRule(const Grammar& grammar, std::string_view name, std::string_view text) {
  return {grammar.RuleNamed(name), text, nullptr};
}
Classified FromExit(const Grammar& grammar, const v1::WorkerExit& exit, std::string_view text);

// Whether the logger that wrote this calls it a warning.
bool IsWarning(std::string_view text);
// Whether what follows `head` on its line is a sample of the job's data, or what a model wrote.
bool LeadsIntoSample(std::string_view head);

}  // namespace firstfault
