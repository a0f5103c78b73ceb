#pragma once

#include <map>
#include <span>
#include <string>

#include "aggregator/sql/connection.h"
#include "aggregator/store/commit.h"
#include "aggregator/store/verdicts.h"
#include "firstfault/v1/model.pb.h"

// A host that was repaired is cleared, and only its later faults count against it. Faults are dated
// by their lines, so one that is sent again stays an old one.
namespace firstfault {

// An agent or a failure has named it.
bool IsKnownHost(Sql& sql, const std::string& host);

// Call it within Sql::Write.
void ClearHost(Sql& sql, const std::string& host, absl::Time now);

// When the host was last cleared before that time, or else the start of 1970.
absl::Time LastClearedBefore(Sql& sql, const std::string& host, absl::Time time);

// The same for now, of each host that was ever cleared.
std::map<std::string, absl::Time> ListClearedHosts(Sql& sql);

// Holds for a row `h` of cause_hosts that still counts against its host.
inline constexpr char kNotCleared[] =
    "NOT EXISTS (SELECT 1 FROM cleared_hosts c WHERE c.host = h.host "
    "AND c.cleared_at >= h.failed_at AND c.cleared_at >= h.last_fault_at)";

// The kernel's latest word of broken hardware on this host, or else the start of 1970. A fault
// soon after another is no new attempt, and changes no cause.
absl::Time LastHardwareFault(std::span<const v1::Observation> observations, const std::string& host,
                             absl::Time stored_at);

// A fault that comes after a repair may join a job that had failed before it. This copies such
// faults to their host's own job, which then marks the host. Call it once the verdict is stored.
Upload FaultsSinceRepair(Sql& sql, const Verdict& verdict);

}  // namespace firstfault
