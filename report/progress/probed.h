#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/attempts/gather.h"

// What the probe's records show about a job that is alive.
namespace firstfault {

// Evidence that raises a concern, and has not been withdrawn.
struct Raised {
  const Process* process;
  const v1::Observation* part;
  const v1::Evidence* evidence;
};
std::vector<Raised> RaisedIn(const GatheredAttempt& attempt, std::string_view kind);

// A concern of that kind, which points at the evidence's line.
v1::Concern ConcernAt(std::string_view kind, const v1::Evidence& evidence);

// Adds the rank and the layer to what the log's own losses show, if the probe found them.
std::optional<v1::Concern> WithFirstNan(std::optional<v1::Concern> logged,
                                        const GatheredAttempt& attempt);

std::optional<v1::Concern> FindSlowRank(const GatheredAttempt& attempt);

// What filled the memory, if that is the cause and the probe said. Otherwise null.
const v1::Evidence* FindMemoryRecord(const GatheredAttempt& attempt, const v1::Cause& cause);

}  // namespace firstfault
