#pragma once

#include <atomic>
#include <thread>

#include "aggregator/metrics.h"
#include "aggregator/sql/session.h"
#include "aggregator/store/alerting/alerts.h"
#include "aggregator/store/verdicts.h"
#include "aggregator/waiting.h"

namespace firstfault {

// Keeps the stored verdicts up to date, on a thread of its own. Reports are built outside any
// transaction, so ingest does not wait for them. Every aggregator on a database runs one, and each
// revision of a job is stored by one of them at most.
class Judge {
 public:
  // Wakes when `news` rings, and rings `new_alerts` after it has recorded some for `alert_on`.
  Judge(const Database& database, Bell& news, Bell& new_alerts, AlertRules alert_on,
        Metrics& metrics);

  // The database has failed it several times in a row.
  bool stalled() const;

 private:
  void Loop(const std::stop_token& stop);
  // Returns false if no verdict was due.
  bool JudgeSome(Sql& sql);

  Session session_;
  Bell& news_;
  Bell& new_alerts_;
  const AlertRules alert_on_;
  prometheus::Counter& alerts_;
  std::atomic<int> failures_ = 0;
  std::jthread thread_;
};

}  // namespace firstfault
