#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "aggregator/sql/connection.h"

// With --alert-on, a job is unsettled from its news until its alerts agree with its verdict. That
// is stored, so a crash loses no alert, and jobs that ended before the flag was given raise none.
// Routine work unsettles a job only once it has changed the verdict.
namespace firstfault {

struct Unsettled {
  enum class Stage : std::int64_t {
    kNew,
    // The verdict calls for an alert, which waits a moment for a deeper reason from another host.
    kHeld,
    kReleased,
  };

  // The alerts answer for the job's observations up to this commit.
  std::int64_t after_commit = 0;
  Stage stage = Stage::kNew;

  bool operator==(const Unsettled&) const = default;
};

std::optional<Unsettled> FindUnsettled(Sql& sql, const std::string& job_id);

// Call these three within Sql::Write.
void Unsettle(Sql& sql, const std::set<std::string>& job_ids, std::int64_t after_commit,
              absl::Time now);
void Hold(Sql& sql, const std::string& job_id, absl::Time now);
// `commit` and `revision` are those of the verdict that the alerts now agree with.
void SettleUpTo(Sql& sql, const std::string& job_id, std::int64_t commit, std::int64_t revision);

// Releases the jobs that were held for long enough. They are judged again, as are those that were
// left unsettled, by a crash for one.
void ReopenUnsettled(Sql& sql, absl::Time now);

}  // namespace firstfault
