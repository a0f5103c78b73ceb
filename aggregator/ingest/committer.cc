#include "aggregator/ingest/committer.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "absl/time/clock.h"
#include "aggregator/store/schema.h"
#include "base/process.h"

namespace firstfault {
namespace {

// A group this size commits in about a tenth of a second, so a burst's first alert leaves early.
constexpr std::size_t kGroupEntries = 2000;
// Later ones are larger, since each waits for the disk.
constexpr std::size_t kBurstGroupEntries = 8000;
constexpr std::size_t kGroupBytes = 8 << 20;
constexpr std::size_t kMaxQueuedBytes = 256 << 20;

// Rides out a restart of the database. After that, agents had better try another aggregator.
constexpr auto kPatience = std::chrono::seconds(5);
constexpr auto kHungAfter = std::chrono::seconds(10);
constexpr auto kProbeEvery = std::chrono::milliseconds(1000);
// A burst has gaps, and is over after one this long.
constexpr auto kLull = std::chrono::milliseconds(500);
// A commit costs as much as the work of several jobs. A longer wait would make groups so large that
// an alert could be held up behind one.
constexpr auto kGatherWorkFor = std::chrono::milliseconds(100);
constexpr absl::Duration kRetryEvery = absl::Milliseconds(250);

}  // namespace

Committer::Committer(const Database& database, AlertRules alert_on, Bell& new_alerts,
                     Metrics& metrics)
    : aggregator_id_(fmt::format("{}-{}-{}", HostName(), getpid(), absl::GetCurrentTimeNanos())),
      alert_on_(std::move(alert_on)),
      session_(database),
      new_alerts_(new_alerts),
      observations_(
          metrics.Counter("observations_total", "Observations committed, repeats included.")),
      alerts_(metrics.Counter("alerts_total", "Alerts that this aggregator recorded.")),
      failures_(metrics.Counter("commit_failures_total", "Commits and probes that failed.")),
      queued_bytes_metric_(metrics.Gauge("queued_bytes", "Requests that wait for a commit.")),
      commit_seconds_(metrics.Seconds("commit_duration_seconds", "Time to commit one group.")),
      thread_([this](const std::stop_token& stop) { Loop(stop); }) {}

void Committer::Submit(Upload upload, std::size_t bytes, Done done) {
  std::unique_lock lock(mutex_);
  if (stopped_ || queued_bytes_ + bytes > kMaxQueuedBytes) {
    lock.unlock();
    return done(absl::UnavailableError(stopped_ ? "stopping" : "too busy"));
  }
  queued_bytes_ += bytes;
  pressed_ |= !upload.may_wait;
  queue_.push_back({std::move(upload), bytes, std::move(done), Clock::now()});
  if (pressed_ || queue_.size() == 1) submitted_.notify_one();
}

bool Committer::ready() const {
  return !failing_ && !stopped_ && Clock::now() - last_success_.load() < kHungAfter;
}

void Committer::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  thread_.request_stop();
  thread_.join();
}

void Committer::Loop(const std::stop_token& stop) {
  // In a burst, one group is acknowledged and freed while the next is committed.
  std::future<void> acknowledging;
  const auto acknowledge = [](std::vector<Submission>&& stored) {
    for (const Submission& submission : stored) submission.done(absl::OkStatus());
    stored.clear();
  };
  while (true) {
    const bool stopping = stop.stop_requested();
    std::vector<Submission> group = TakeGroup(stop);
    if (stopping && group.empty()) return;
    const absl::Status status = Commit(group);
    NoteOutcome(status);
    if (status.ok()) {
      if (acknowledging.valid()) acknowledging.get();
      if (in_burst_) {
        acknowledging = std::async(std::launch::async, acknowledge, std::move(group));
      } else {
        acknowledge(std::move(group));
      }
    } else {
      RequeueOrRefuse(std::move(group), status, stopping);
      Pause(kRetryEvery, stop);
    }
  }
}

std::vector<Committer::Submission> Committer::TakeGroup(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  submitted_.wait_for(lock, stop, in_burst_ ? kLull : kProbeEvery, [&] { return !queue_.empty(); });
  if (!queue_.empty())
    submitted_.wait_until(lock, stop, queue_.front().at + kGatherWorkFor, [&] { return pressed_; });
  queued_bytes_metric_.Set(static_cast<double>(queued_bytes_));
  std::vector<Submission> group;
  std::size_t entries = 0;
  std::size_t bytes = 0;
  while (!queue_.empty() && entries < (in_burst_ ? kBurstGroupEntries : kGroupEntries) &&
         bytes < kGroupBytes) {
    const Submission& next = group.emplace_back(std::move(queue_.front()));
    queue_.pop_front();
    entries += next.upload.observations.size() + next.upload.coverage.size();
    bytes += next.bytes;
  }
  queued_bytes_ -= bytes;
  pressed_ = !queue_.empty();
  if (!queue_.empty() && !failing_) {
    last_behind_ = Clock::now();
    in_burst_ = true;
  } else if (Clock::now() - last_behind_ >= kLull) {
    in_burst_ = false;
  }
  return group;
}

absl::Status Committer::Commit(const std::vector<Submission>& group) {
  const Clock::time_point start = Clock::now();
  const absl::Time now = absl::Now();
  const PresenceUpdate presence = presence_.Collect(now);
  if (group.empty() && presence.empty() && !failing_) {
    return session_.Run([](Sql& sql) { ReadCounters(sql); });
  }

  std::vector<const Upload*> uploads;
  std::size_t observations = 0;
  for (const Submission& submission : group) {
    uploads.push_back(&submission.upload);
    observations += submission.upload.observations.size();
  }
  std::size_t alerts = 0;
  absl::Status status = session_.Run([&](Sql& sql) {
    sql.Write([&] {
      alerts = StoreUploads(sql, uploads, {now, alert_on_});
      StorePresence(sql, aggregator_id_, presence);
      // A read would succeed on a full disk, so only a write ends a failure.
      if (failing_) ProveWritable(sql);
    });
  });
  if (!status.ok()) return status;

  if (alerts > 0) new_alerts_.Ring();
  // The judge looks often enough for work.
  if (observations > 0 && !std::ranges::all_of(uploads, &Upload::may_wait)) news_.Ring();
  presence_.Stored(presence);
  observations_.Increment(static_cast<double>(observations));
  alerts_.Increment(static_cast<double>(alerts));
  commit_seconds_.Observe(std::chrono::duration<double>(Clock::now() - start).count());
  return status;
}

void Committer::NoteOutcome(const absl::Status& status) {
  if (status.ok()) {
    last_success_ = Clock::now();
    if (failing_.exchange(false)) spdlog::info("the database is back");
    return;
  }
  failures_.Increment();
  if (!failing_.exchange(true)) {
    spdlog::error("{}; acknowledging nothing until it is back", std::string(status.message()));
  }
}

void Committer::RequeueOrRefuse(std::vector<Submission> group, const absl::Status& cause,
                                bool stopping) {
  std::vector<Submission> refused;
  {
    const std::lock_guard lock(mutex_);
    for (const Submission& submission : group) queued_bytes_ += submission.bytes;
    queue_.insert(queue_.begin(), std::move_iterator(group.begin()),
                  std::move_iterator(group.end()));
    while (!queue_.empty() && (stopping || Clock::now() - queue_.front().at > kPatience)) {
      queued_bytes_ -= queue_.front().bytes;
      refused.push_back(std::move(queue_.front()));
      queue_.pop_front();
    }
  }
  for (const Submission& submission : refused) submission.done(cause);
}

}  // namespace firstfault
