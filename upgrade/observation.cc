#include "upgrade/observation.h"

#include "decoder/formats/classify.h"
#include "model/evidence.h"

namespace firstfault {
namespace {

const Grammar& BuiltinGrammar() {
  static const std::shared_ptr<const Grammar> grammar = *Grammar::Create({});
  return *grammar;
}

// For text that was cut, or that no row matches any more.
const char* RowOf(const v1::HostError& error) {
  constexpr const char* kByKind[] = {kExceptionRow, "assert-error", "gpu-fault",
                                     "collective-timeout", "peer-lost"};
  if (error.torn()) return kTornRow;
  return error.signal() ? "signal"
                        : kByKind[v1::ErrorKind_IsValid(error.kind()) ? error.kind() : 0];
}

void Convert(const v1::HostError& error, v1::Evidence& evidence) {
  std::optional<Classified> line =
      error.torn() ? std::nullopt : Classify(BuiltinGrammar(), error.text());
  // The kind that was stored decides what alerts, so it stays.
  if (!line || line->evidence.error() != error.kind())
    line = FromRule(BuiltinGrammar(), RowOf(error), error.text());
  evidence = std::move(line->evidence);
  evidence.set_text(error.text());
  // Version 0.1 did not note whether an exception was caught. A frame shows at least a traceback.
  if (evidence.severity() == v1::Evidence::LOGGED && error.has_frame())
    evidence.set_severity(v1::Evidence::UNCAUGHT);
  *evidence.mutable_seen() = error.seen();
  *evidence.mutable_context() = error.context();
  if (error.has_frame()) *evidence.mutable_frame() = error.frame();
}

}  // namespace

void Upgrade(v1::Observation& observation) {
  for (const v1::HostError& error : observation.errors())
    Convert(error, *observation.add_evidence());
  if (observation.has_other_failure())
    Convert(observation.other_failure(), *observation.add_evidence());
  if (observation.has_torn()) Convert(observation.torn(), *observation.add_evidence());
  if (observation.has_exit()) {
    v1::Evidence& exit = *observation.add_evidence() =
        FromExit(BuiltinGrammar(), observation.exit(), "").evidence;
    *exit.mutable_seen() = observation.exit().seen();
  }
  observation.clear_errors();
  observation.clear_other_failure();
  observation.clear_torn();
  observation.clear_exit();
}

}  // namespace firstfault
