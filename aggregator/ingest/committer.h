#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "absl/status/status.h"
#include "aggregator/ingest/presence.h"
#include "aggregator/metrics.h"
#include "aggregator/sql/session.h"
#include "aggregator/store/commit.h"
#include "aggregator/waiting.h"

namespace firstfault {

// Stores uploads on a thread of its own. What arrives during one commit goes into the next, and
// only uploads that may wait are held back for a group to fill.
class Committer {
 public:
  using Done = std::function<void(const absl::Status&)>;

  // Rings `new_alerts` after each commit that recorded some.
  Committer(const Database& database, AlertRules alert_on, Bell& new_alerts, Metrics& metrics);

  Presence& presence() { return presence_; }

  // Rings after each commit that may have brought news of a job.
  Bell& news() { return news_; }

  // Calls `done` once, on any thread: with OK when the upload and all presence noted before it are
  // durable, and otherwise with the reason why its agent should try again.
  void Submit(Upload upload, std::size_t bytes, Done done);

  // False while the database fails or hangs, and once stopped.
  bool ready() const;

  // Commits what is queued, and refuses what comes later.
  void Stop();

 private:
  using Clock = std::chrono::steady_clock;

  struct Submission {
    Upload upload;
    std::size_t bytes;
    Done done;
    Clock::time_point at;
  };

  void Loop(const std::stop_token& stop);
  std::vector<Submission> TakeGroup(const std::stop_token& stop);
  absl::Status Commit(const std::vector<Submission>& group);
  void NoteOutcome(const absl::Status& status);
  void RequeueOrRefuse(std::vector<Submission> group, const absl::Status& cause, bool stopping);

  const std::string aggregator_id_;
  const AlertRules alert_on_;
  Session session_;
  Presence presence_;
  Bell news_;
  Bell& new_alerts_;
  // More has been queued than one commit takes.
  bool in_burst_ = false;
  Clock::time_point last_behind_;
  prometheus::Counter& observations_;
  prometheus::Counter& alerts_;
  prometheus::Counter& failures_;
  prometheus::Gauge& queued_bytes_metric_;
  prometheus::Histogram& commit_seconds_;

  std::atomic<bool> failing_ = false;
  std::atomic<bool> stopped_ = false;
  std::atomic<Clock::time_point> last_success_ = Clock::now();

  std::mutex mutex_;
  std::condition_variable_any submitted_;
  std::deque<Submission> queue_;
  std::size_t queued_bytes_ = 0;
  // Some upload in the queue may not wait.
  bool pressed_ = false;
  std::jthread thread_;
};

}  // namespace firstfault
