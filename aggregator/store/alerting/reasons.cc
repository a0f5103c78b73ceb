#include "aggregator/store/alerting/reasons.h"

#include <map>
#include <set>

#include "aggregator/store/recurrence.h"
#include "model/evidence.h"
#include "report/cause/failure_names.h"

namespace firstfault {

void AddReason(const v1::Observation& observation, StoredAlert& stored) {
  const v1::Alert& alert = stored.alert;
  if (alert.has_finding()) {
    stored.reason = kAssertReason;
    stored.signature = SignatureOf(alert.finding());
    return;
  }
  for (const v1::Evidence& evidence : observation.evidence()) {
    if (!IsGpuFailure(evidence) || evidence.seen().line() != alert.error().seen().line()) continue;
    stored.reason = ReasonOf(evidence);
    stored.signature = SignatureOf(evidence);
  }
}

void SignErrorsWithTheirAssert(Sql& sql, std::span<StoredAlert> alerts) {
  std::map<std::string, std::set<std::string>> sites_by_job;
  for (StoredAlert& stored : alerts) {
    if (stored.alert.has_finding() || stored.reason != kAssertReason) continue;
    const auto [job, added] = sites_by_job.try_emplace(stored.alert.job_id());
    std::set<std::string>& sites = job->second;
    if (added) sites = SitesOfJob(sql, job->first);
    if (sites.size() == 1) stored.signature = *sites.begin();
  }
}

}  // namespace firstfault
