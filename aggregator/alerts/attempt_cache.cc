#include "aggregator/alerts/attempt_cache.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/time/clock.h"
#include "aggregator/store/jobs.h"
#include "report/attempts.h"

namespace firstfault {
namespace {

constexpr std::size_t kMostJobs = 256;
constexpr absl::Duration kIdleAfter = absl::Minutes(2);

template <class Evidence>
void Outline(const Evidence& from, Evidence& into) {
  *into.mutable_seen() = from.seen();
  into.mutable_seen()->clear_path();
  if constexpr (requires { from.kind(); }) into.set_kind(from.kind());
}

// What NumberAttempts looks at: who wrote it, what kind of evidence it holds, and when.
v1::Observation Outline(const v1::Observation& from) {
  v1::Observation into;
  *into.mutable_stream() = from.stream();
  *into.mutable_writer() = from.writer();
  if (from.has_speaker()) into.set_speaker(from.speaker());
  for (const v1::Finding& finding : from.asserts()) Outline(finding, *into.add_asserts());
  for (const v1::Finding& finding : from.warnings()) Outline(finding, *into.add_warnings());
  for (const v1::HostError& error : from.errors()) Outline(error, *into.add_errors());
  if (from.has_other_failure()) Outline(from.other_failure(), *into.mutable_other_failure());
  if (from.has_torn()) Outline(from.torn(), *into.mutable_torn());
  if (from.has_exit()) Outline(from.exit(), *into.mutable_exit());
  return into;
}

}  // namespace

struct AttemptCache::Job {
  void Refresh(Sql& sql, const std::string& job_id) {
    last_commit = ReadObservations(
        sql, job_id, last_commit, [&](std::string_view id, const v1::Observation& observation) {
          const auto [known, added] = index.try_emplace(std::string(id), outlines.size());
          if (added) outlines.emplace_back();
          outlines[known->second] = Outline(observation);
        });
    attempts = NumberAttempts(outlines);
  }

  absl::Time used_at;  // Guarded by the cache's mutex, and the rest by this one.
  std::mutex mutex;
  std::int64_t last_alert = 0;
  std::int64_t last_commit = 0;
  absl::flat_hash_map<std::string, std::size_t> index;
  std::vector<v1::Observation> outlines;
  std::vector<std::uint32_t> attempts;
};

void AttemptCache::Number(Sql& sql, std::span<StoredAlert> alerts, std::int64_t last_alert) {
  std::map<std::string, std::vector<StoredAlert*>> by_job;
  for (StoredAlert& stored : alerts) by_job[stored.alert.job_id()].push_back(&stored);
  for (const auto& [job_id, members] : by_job) {
    const std::shared_ptr<Job> job = Find(job_id);
    const std::lock_guard lock(job->mutex);
    if (members.back()->number > job->last_alert) {
      job->Refresh(sql, job_id);
      job->last_alert = last_alert;
    }
    for (StoredAlert* stored : members) {
      const auto known = job->index.find(stored->observation_id);
      if (known != job->index.end() && known->second < job->attempts.size()) {
        stored->alert.set_attempt(job->attempts[known->second]);
      }
    }
  }
}

void AttemptCache::ForgetIdleJobs() {
  const absl::Time cutoff = absl::Now() - kIdleAfter;
  const std::lock_guard lock(mutex_);
  std::erase_if(jobs_, [&](const auto& job) { return job.second->used_at < cutoff; });
}

std::shared_ptr<AttemptCache::Job> AttemptCache::Find(const std::string& job_id) {
  const std::lock_guard lock(mutex_);
  if (jobs_.size() >= kMostJobs && !jobs_.contains(job_id)) {
    jobs_.erase(
        std::ranges::min_element(jobs_, {}, [](const auto& job) { return job.second->used_at; }));
  }
  std::shared_ptr<Job>& job = jobs_[job_id];
  if (job == nullptr) job = std::make_shared<Job>();
  job->used_at = absl::Now();
  return job;
}

}  // namespace firstfault
