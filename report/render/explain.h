#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "firstfault/v1/report.pb.h"

// What `decode --explain` prints: each event, and why it is or is not the cause.
namespace firstfault {

struct ExplainedEvent {
  std::uint32_t attempt = 0;
  v1::Cause::Line line;
  std::string who;
  std::string rule;
  std::string why;
  // Other processes that had the same event, for which the same holds.
  std::size_t others = 0;
};

// `report` must have been built from these observations. Earliest first.
std::vector<ExplainedEvent> ExplainEvents(std::span<const v1::Observation> observations,
                                          const v1::JobReport& report);

std::string RenderText(std::span<const ExplainedEvent> events);

}  // namespace firstfault
