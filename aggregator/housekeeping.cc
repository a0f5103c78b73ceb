#include "aggregator/housekeeping.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "absl/time/clock.h"
#include "aggregator/sql/session.h"
#include "aggregator/store/agents.h"
#include "aggregator/store/retention.h"
#include "aggregator/waiting.h"
#include "report/build.h"

namespace firstfault {
namespace {

constexpr absl::Duration kCountEvery = absl::Seconds(5);
constexpr absl::Duration kExpireEvery = absl::Minutes(10);

// Gives ingest its turn to write.
constexpr absl::Duration kBetweenDeletions = absl::Milliseconds(20);

void PublishAgentCounts(const AgentCounts& counts, Metrics& metrics) {
  for (const auto& [state, count] :
       {std::pair("live", counts.live), {"silent", counts.silent}, {"closed", counts.closed}}) {
    metrics
        .Gauge("agents", "Agents of all aggregators, heard from in the last day.",
               {{"state", state}})
        .Set(static_cast<double>(count));
  }
}

}  // namespace

void KeepHouse(const Database& database, absl::Duration retention, Metrics& metrics,
               const std::stop_token& stop) {
  Session session(database);
  absl::Time next_count = absl::Now();
  absl::Time next_expiry = retention == absl::ZeroDuration() ? absl::InfiniteFuture() : next_count;
  do {
    const absl::Time now = absl::Now();
    if (now >= next_count) {
      next_count = now + kCountEvery;
      // The committer reports a database that fails.
      session
          .Run([&](Sql& sql) { PublishAgentCounts(CountAgents(sql, now - kSilentAfter), metrics); })
          .IgnoreError();
    }
    if (now >= next_expiry) {
      bool more = false;
      const absl::Status status =
          session.Run([&](Sql& sql) { more = ExpireSome(sql, now - retention); });
      if (!status.ok()) spdlog::warn("retention is put off: {}", std::string(status.message()));
      if (!more) next_expiry = now + std::clamp(retention / 10, absl::Seconds(1), kExpireEvery);
    }
  } while (
      Pause(std::max(std::min(next_count, next_expiry) - absl::Now(), kBetweenDeletions), stop));
}

}  // namespace firstfault
