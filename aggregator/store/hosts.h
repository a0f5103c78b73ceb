#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "aggregator/sql/connection.h"
#include "firstfault/v1/query.pb.h"

// Which causes count against a host, and which hosts are suspect.
namespace firstfault {

// After some faults of a GPU's hardware the host is still fit for work, and the action says which.
bool IsBrokenHardware(const v1::Cause& cause);

// Stored, so the numbers never change.
enum class Blame : std::int64_t {
  kNone = 0,
  // Either the host or the program may be at fault, so it takes three jobs that do not share a bug.
  kPossible = 1,
  kCertain = 2,
};

std::map<std::uint32_t, Blame> BlameByAttempt(const v1::JobReport& report);

// False for "localhost" and the like.
bool NamesHost(const std::string& name);

// The names under which a cause's hosts are stored.
std::set<std::string> HostsOf(const std::string& job_id, const v1::Cause& cause);

// As a copy of a kernel's log does.
bool HoldOnlyKernelLines(std::span<const v1::Observation> observations);

// The hosts that a job is known to have run on. It is not enough that the job printed a name in
// front of an error, since it may have been searching other jobs' logs.
class HostsOfJob {
 public:
  explicit HostsOfJob(std::span<const v1::Observation> observations);

  // With or without its domain.
  bool Contains(const std::string& host) const;

 private:
  std::set<std::string> names_;
};

// Turns a cause's action into RETRY_ELSEWHERE if it is the third to follow its host within a week.
// Later jobs do not count, so that the action stays put. `now` dates attempts not yet stored.
void ApplyHostHistory(Sql& sql, absl::Time now, v1::JobReport& report);

// The hosts that the causes since then mark as suspect, by name and without their agents.
std::vector<v1::HostSummary> ListSuspects(Sql& sql, absl::Time since);

// Adds the kinds and summaries, which ListSuspects leaves for the hosts that are shown.
void DescribeMarks(Sql& sql, google::protobuf::RepeatedPtrField<v1::HostSummary>& hosts);

// Every host on which a job has failed since then, with its counts of jobs.
std::vector<v1::HostSummary> ListFailedHosts(Sql& sql, absl::Time since);

// Tables with `host`, `job_id` and `failed_at`, from which both a count and its list are taken: of
// all failures on a host, and of those that count against it.
std::string FailuresOnHosts();
std::string MarksOnHosts();

}  // namespace firstfault
