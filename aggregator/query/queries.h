#pragma once

#include <functional>
#include <stop_token>

#include "absl/status/statusor.h"
#include "aggregator/alerts/feed.h"
#include "aggregator/sql/session.h"
#include "firstfault/v1/query.pb.h"

namespace firstfault {

// Answers the questions of query.proto, for gRPC and HTTP alike. Safe to share between threads.
class Queries {
 public:
  Queries(const Database& database, AlertFeed& feed);

  absl::StatusOr<v1::JobReport> GetJob(const v1::GetJobRequest& request);
  absl::StatusOr<v1::ListJobsResponse> ListJobs(const v1::ListJobsRequest& request);
  absl::StatusOr<v1::ListSitesResponse> ListSites(const v1::ListSitesRequest& request);
  absl::StatusOr<v1::ListHostsResponse> ListHosts(const v1::ListHostsRequest& request);
  absl::StatusOr<v1::ReviewResponse> Review(const v1::ReviewRequest& request);

  // Calls `send` with each response. Ends when it returns false, when `cancelled` returns true, or
  // with an error.
  absl::Status WatchAlerts(const v1::WatchAlertsRequest& request,
                           const std::function<bool(const v1::WatchAlertsResponse&)>& send,
                           const std::function<bool()>& cancelled);

  void EndWatches() { stop_.request_stop(); }

 private:
  SessionPool sessions_;
  AlertFeed& feed_;
  std::stop_source stop_;
  std::atomic<int> watchers_ = 0;
};

}  // namespace firstfault
