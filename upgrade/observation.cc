#include "upgrade/observation.h"

#include <google/protobuf/unknown_field_set.h>

#include "decoder/formats/classify.h"
#include "firstfault/v1/retired.pb.h"
#include "model/evidence.h"
#include "rules/mask_texts.h"

namespace firstfault {
namespace {

// Protobuf keeps the fields that a message does not know.
v1::RetiredObservation RetiredFieldsOf(const v1::Observation& observation) {
  v1::RetiredObservation retired;
  const auto& unknown = v1::Observation::GetReflection()->GetUnknownFields(observation);
  std::string bytes;
  if (unknown.empty() || !unknown.SerializeToString(&bytes) || !retired.ParseFromString(bytes))
    return {};
  retired.DiscardUnknownFields();
  return retired;
}

// For text that was cut, or that no row matches any more.
const char* RowOf(const v1::HostError& error) {
  constexpr const char* kByKind[] = {kExceptionRow, "assert-error", "gpu-fault",
                                     "collective-timeout", "peer-lost"};
  if (error.torn()) return kTornRow;
  return error.signal() ? "signal"
                        : kByKind[v1::ErrorKind_IsValid(error.kind()) ? error.kind() : 0];
}

void Convert(const Grammar& grammar, const v1::HostError& error, v1::Evidence& evidence) {
  std::optional<Classified> line = error.torn() ? std::nullopt : Classify(grammar, error.text());
  // The kind that was stored decides what alerts, so it stays.
  if (!line || line->evidence.error() != error.kind())
    line = FromRule(grammar, RowOf(error), error.text());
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

bool HasRetiredFields(const v1::Observation& observation) {
  return RetiredFieldsOf(observation).ByteSizeLong() > 0;
}

bool Upgrade(const Grammar& grammar, v1::Observation& observation) {
  const v1::RetiredObservation old = RetiredFieldsOf(observation);
  observation.DiscardUnknownFields();
  for (const v1::HostError& error : old.errors())
    Convert(grammar, error, *observation.add_evidence());
  if (old.has_other_failure()) Convert(grammar, old.other_failure(), *observation.add_evidence());
  if (old.has_torn()) Convert(grammar, old.torn(), *observation.add_evidence());
  if (old.has_exit()) {
    v1::Evidence& exit = *observation.add_evidence() = FromExit(grammar, old.exit(), "").evidence;
    *exit.mutable_seen() = old.exit().seen();
  }
  return MaskTexts(grammar.secrets, observation) || old.ByteSizeLong() > 0;
}

}  // namespace firstfault
