#include "aggregator/store/clearing.h"

#include <algorithm>
#include <array>

#include "aggregator/store/bounds.h"
#include "aggregator/store/dating.h"
#include "aggregator/store/hosts.h"
#include "model/cause.h"
#include "model/evidence.h"
#include "model/host_job.h"
#include "model/own_evidence.h"

namespace firstfault {
namespace {

// Empty unless it is a kernel's word that its host needs a repair.
std::string HostBrokenBy(const v1::Evidence& evidence, const v1::Observation& observation) {
  const bool broken = evidence.has_gpu() && evidence.role() == v1::Evidence::FAILURE &&
                      evidence.kind() == v1::Cause::GPU_HARDWARE && !evidence.only_explains() &&
                      ActionFor(evidence.kind(), evidence) == v1::Cause::RETRY_ELSEWHERE;
  if (!broken) return "";
  return evidence.has_host() ? evidence.host() : observation.writer().host();
}

// Whether the job marked the host before its last repair ahead of `time`, and has not since.
bool MarkedBeforeRepair(Sql& sql, const std::string& job_id, const std::string& host,
                        absl::Time time) {
  const absl::Time marked = absl::FromUnixMicros(sql.SelectInt(
      "SELECT max(failed_at) FROM cause_hosts WHERE job_id = ? AND host = ? AND blame = ?",
      {job_id, host, static_cast<std::int64_t>(Blame::kCertain)}));
  return marked > absl::UnixEpoch() && marked <= LastClearedBefore(sql, host, time);
}

}  // namespace

bool IsKnownHost(Sql& sql, const std::string& host) {
  return std::ranges::any_of(
      std::array{"cause_hosts", "job_hosts", "agents"}, [&](const std::string& table) {
        return sql.SelectInt("SELECT count(*) FROM " + table + " WHERE host = ?", {host}) > 0;
      });
}

void ClearHost(Sql& sql, const std::string& host, absl::Time now) {
  // Another aggregator's clock may be ahead of this one's.
  sql.Select("SELECT max(failed_at), max(last_fault_at) FROM cause_hosts WHERE host = ?", {host},
             [&](const SqlRow& row) {
               now = std::max({now, row.Time(0), row.Time(1)});
             });
  sql.Execute("INSERT INTO cleared_hosts (host, cleared_at) VALUES (?, ?) ON CONFLICT DO NOTHING",
              {host, SqlTime(now)});
}

absl::Time LastClearedBefore(Sql& sql, const std::string& host, absl::Time time) {
  return absl::FromUnixMicros(
      sql.SelectInt("SELECT max(cleared_at) FROM cleared_hosts WHERE host = ? AND cleared_at < ?",
                    {host, SqlTime(time)}));
}

std::map<std::string, absl::Time> ListClearedHosts(Sql& sql) {
  std::map<std::string, absl::Time> by_name;
  sql.Select("SELECT host, max(cleared_at) FROM cleared_hosts GROUP BY host", {},
             [&](const SqlRow& row) { by_name[row.Text(0)] = row.Time(1); });
  return by_name;
}

absl::Time LastHardwareFault(std::span<const v1::Observation> observations, const std::string& host,
                             absl::Time stored_at) {
  absl::Time last = absl::UnixEpoch();
  for (const v1::Observation& observation : observations) {
    for (const v1::Evidence& evidence : observation.evidence()) {
      if (HostBrokenBy(evidence, observation) != host) continue;
      last = std::max(last, WhenItHappened(LastSighting(evidence), stored_at).value_or(last));
    }
  }
  return last;
}

Upload FaultsSinceRepair(Sql& sql, const Verdict& verdict) {
  const std::string& job_id = verdict.report.job_id();
  Upload faults;
  if (IsHostJob(job_id)) return faults;
  const bool is_kernel_log = HoldOnlyKernelLines(verdict.observations);
  for (const v1::Observation& observation : verdict.observations) {
    // What a job prints may be the old fault again.
    if (!is_kernel_log && !observation.stream().log().starts_with(kAgentsKernelLog)) continue;
    for (const v1::Evidence& evidence : observation.evidence()) {
      const std::string host = FitName(HostBrokenBy(evidence, observation), kMaxNameBytes);
      // The agent files one that the job survived.
      if (host.empty() || evidence.has_sequel()) continue;
      const std::optional<absl::Time> time =
          WhenItHappened(LastSighting(evidence), verdict.updated_at);
      if (!time || !MarkedBeforeRepair(sql, job_id, host, *time)) continue;
      v1::Observation& copy = faults.observations.emplace_back();
      copy.mutable_stream()->set_job_id(std::string(kHostJobPrefix) + host);
      copy.mutable_stream()->set_log(std::string(kAgentsKernelLog) + host);
      copy.mutable_stream()->mutable_run()->set_generation(
          std::to_string(absl::ToUnixSeconds(LastClearedBefore(sql, host, *time))));
      copy.set_source(evidence.gpu() + ' ' + evidence.row());
      copy.set_progress(absl::ToUnixMillis(*time));
      copy.mutable_writer()->set_host(host);
      *copy.mutable_readers() = observation.readers();
      v1::Evidence& fault = *copy.add_evidence() = evidence;
      *fault.mutable_seen() = LastSighting(evidence);
    }
  }
  return faults;
}

}  // namespace firstfault
