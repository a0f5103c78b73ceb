#include "upgrade/agent_state.h"

#include <algorithm>
#include <limits>

#include "model/evidence.h"
#include "rules/mask_texts.h"
#include "upgrade/observation.h"

namespace firstfault {
namespace {

bool HasEnded(const v1::StreamState& stream) {
  return stream.failed() || std::ranges::any_of(stream.parts(), [](const v1::PartState& part) {
           return !part.observation().asserts().empty() ||
                  std::ranges::any_of(part.observation().evidence(), TellsOfEnd);
         });
}

// Format 1 did not say where a job may have died. It is taken to be at the last line that was read,
// so that a run which follows is another attempt.
void PlaceDeath(std::uint64_t line, v1::LedgerState& ledger) {
  ledger.set_launches_ended(
      std::max<std::uint32_t>(ledger.launches_ended(), ledger.ended_launchers_size()));
  const bool over = ledger.launches_ended() > 0 || ledger.launcher_gone();
  if (!over && std::ranges::none_of(ledger.streams(), HasEnded)) return;
  v1::SectionState& section = *ledger.mutable_section();
  section.mutable_death()->set_line(line);
  section.set_after_work(true);
  if (over) *section.mutable_fresh() = section.death();
}

void UpgradeDecoder(const Grammar& grammar, v1::DecoderState& decoder) {
  v1::LedgerState& ledger = *decoder.mutable_ledger();
  for (v1::Observation& sealed : *ledger.mutable_sealed()) Upgrade(grammar, sealed);
  for (v1::StreamState& stream : *ledger.mutable_streams()) {
    for (v1::PartState& part : *stream.mutable_parts())
      Upgrade(grammar, *part.mutable_observation());
  }
  PlaceDeath(decoder.lines(), ledger);

  v1::InterpreterState& interpreter = *decoder.mutable_interpreter();
  for (auto& [key, block] : *interpreter.mutable_blocks()) MaskTexts(grammar.secrets, block);
  // The log's first lines were not kept, and are long past.
  if (decoder.lines() > 0)
    interpreter.mutable_first_lines()->set_lines_seen(std::numeric_limits<std::uint32_t>::max());
}

void UpgradeSegment(const Grammar& grammar, v1::SegmentState& segment) {
  UpgradeDecoder(grammar, *segment.mutable_decoder());
  if (segment.holes().has_decoder())
    UpgradeDecoder(grammar, *segment.mutable_holes()->mutable_decoder());
}

}  // namespace

void Upgrade(const Grammar& grammar, v1::Checkpoint& state) {
  for (v1::Observation& unsent : *state.mutable_outbox()) Upgrade(grammar, unsent);
  for (v1::LogState& log : *state.mutable_logs()) {
    for (v1::FileState& file : *log.mutable_files()) {
      if (file.has_current()) UpgradeSegment(grammar, *file.mutable_current());
      for (v1::SegmentState& retired : *file.mutable_retired()) UpgradeSegment(grammar, retired);
    }
  }
  state.DiscardUnknownFields();
}

}  // namespace firstfault
