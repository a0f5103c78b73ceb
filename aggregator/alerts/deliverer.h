#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "aggregator/alerts/destinations.h"
#include "aggregator/metrics.h"
#include "aggregator/sql/session.h"

namespace firstfault {

// Serves one destination from a thread and a connection of its own, so it can delay nothing else.
// Of all the aggregators on a database, only the holder of the destination's lock sends. It sends
// first and records second: a crash in between repeats a request, and never loses one.
class Deliverer {
 public:
  // `lock_key` is from RegisterDestination.
  Deliverer(NamedDestination target, std::int32_t lock_key, const Database& database,
            AlertFeed& feed, Metrics& metrics);

  // It goes on for as long as it has something to send and need not wait.
  void RequestStop() { thread_.request_stop(); }

  // It cannot read its alerts or record its progress. A destination that is down does not count.
  bool stalled() const { return stalled_; }

 private:
  // When to take the next step.
  struct Next {
    absl::Duration after;
    bool or_on_new_alerts = false;
  };

  void Loop(const std::stop_token& stop);
  void NoteOutcome(const absl::Status& status);
  void FollowClock(Sql& sql, bool ours);
  Next Step(Sql& sql);
  Next DeliverSome(const DeliveryContext& context, std::int64_t delivered, std::int64_t latest);
  Next Conclude(Sql& sql, DeliveryStep step, DeliveryProgress progress);
  void SaveUnsaved(Sql& sql);

  const NamedDestination target_;
  const std::int32_t lock_key_;
  Session session_;
  AlertFeed& feed_;
  prometheus::Counter& delivered_;
  prometheus::Counter& dropped_;
  prometheus::Counter& failures_;
  prometheus::Gauge& pending_;

  // Kept while the database fails, so that a full disk does not page anyone twice.
  std::optional<DeliveryProgress> unsaved_;
  absl::Time not_before_ = absl::InfinitePast();
  int failures_in_a_row_ = 0;
  absl::Time complained_at_ = absl::InfinitePast();
  absl::Duration wall_ahead_ = -absl::InfiniteDuration();
  int failed_steps_ = 0;
  std::atomic<bool> stalled_ = false;
  std::jthread thread_;
};

}  // namespace firstfault
