#include "agent/send/outbox.h"

#include "base/clock.h"
#include "model/evidence.h"
#include "model/merge.h"

namespace firstfault {
namespace {

// Well under gRPC's 4 MiB, even with one more observation of the largest size.
constexpr std::size_t kBatchBytes = 1 << 20;
constexpr absl::Duration kReaderStuckAfter = absl::Seconds(15);

// An alert is made from the first failure that is stored, and an assert line says the most.
int PriorityOf(const v1::Observation& observation) {
  if (!observation.asserts().empty()) return 0;
  if (HasGpuFailure(observation)) return 1;
  return observation.has_work() ? 3 : 2;
}

}  // namespace

void Outbox::Observe(std::vector<v1::Observation> observations) {
  {
    const std::lock_guard lock(mutex_);
    for (v1::Observation& observation : observations) {
      const auto [entry, added] = items_.try_emplace(ObservationId(observation));
      Item& item = entry->second;
      waiting_.erase({item.priority, item.version});
      if (added) {
        item.observation = std::move(observation);
      } else {
        Merge(observation, item.observation);
      }
      item.version = ++version_;
      item.priority = PriorityOf(item.observation);
      waiting_[{item.priority, item.version}] = entry->first;
    }
  }
  changed_.notify_one();
}

void Outbox::Cover(const v1::JobCoverage& coverage) {
  {
    const std::lock_guard lock(mutex_);
    coverage_waiting_[coverage.job_id()] = coverage;
  }
  changed_.notify_one();
}

void Outbox::Close() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  changed_.notify_one();
}

void Outbox::SetReading(bool reading) {
  const absl::Time now = SteadyNow();
  const std::lock_guard lock(mutex_);
  if (now >= std::exchange(stuck_at_, reading ? now + kReaderStuckAfter : absl::InfiniteFuture()))
    changed_.notify_one();
}

Outbox::Batch Outbox::Next(absl::Duration patience) {
  std::unique_lock lock(mutex_);
  const auto has_work = [&] { return !waiting_.empty() || !coverage_waiting_.empty(); };
  changed_.wait_for(lock, absl::ToChronoNanoseconds(patience),
                    [&] { return has_work() || closed_; });
  changed_.wait(lock, [&] { return has_work() || closed_ || SteadyNow() < stuck_at_; });

  Batch batch;
  std::size_t bytes = 0;
  for (; !waiting_.empty() && bytes < kBatchBytes; waiting_.erase(waiting_.begin())) {
    const std::string& id = waiting_.begin()->second;
    const Item& item = items_.at(id);
    bytes += batch.observations.emplace_back(item.observation).ByteSizeLong();
    batch.versions.emplace_back(id, item.version);
  }
  while (!coverage_waiting_.empty() && bytes < kBatchBytes) {
    auto job = coverage_waiting_.extract(coverage_waiting_.begin());
    bytes += batch.coverage.emplace_back(job.mapped()).ByteSizeLong();
    coverage_in_flight_.insert(std::move(job));
  }
  batch.last = closed_ && !has_work();
  return batch;
}

void Outbox::Acknowledge(const Batch& batch) {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, version] : batch.versions) {
    if (items_.at(id).version == version) items_.erase(id);
  }
  coverage_in_flight_.clear();
}

void Outbox::Resend() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, item] : items_) waiting_[{item.priority, item.version}] = id;
  coverage_waiting_.merge(coverage_in_flight_);
  coverage_in_flight_.clear();
}

std::uint64_t Outbox::version() const {
  const std::lock_guard lock(mutex_);
  return version_;
}

std::vector<v1::Observation> Outbox::Unacknowledged(std::uint64_t after_version) const {
  const std::lock_guard lock(mutex_);
  std::vector<v1::Observation> all;
  for (const auto& [id, item] : items_) {
    if (item.version > after_version) all.push_back(item.observation);
  }
  return all;
}

}  // namespace firstfault
