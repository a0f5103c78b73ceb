#pragma once

#include "aggregator/sql/connection.h"

namespace firstfault {

// Deletes some of the jobs with no news since `cutoff`, and of the agents not heard from since, in
// a transaction short enough for ingest not to notice. Returns true if more may be left.
bool ExpireSome(Sql& sql, absl::Time cutoff);

}  // namespace firstfault
