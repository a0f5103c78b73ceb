#pragma once

#include <string>

#include "firstfault/v1/ingest.pb.h"
#include "rules/secrets.h"

// An agent sends again whatever is refused, so refusing one bad observation would silence its host
// for good. What cannot be stored as it is gets repaired instead.
namespace firstfault {

// Parses a request, leaving out and counting the entries that are malformed. False if the bytes
// are no request at all.
bool ParseLeniently(const std::string& bytes, v1::IngestRequest& request, int& left_out);

// Brings a request within store/bounds.h, and adds a gap to the coverage of each job concerned.
// Returns how many entries it changed. It also masks the secrets that the agent did not, in labels
// for one.
int Repair(const Secrets& secrets, v1::IngestRequest& request);

}  // namespace firstfault
