#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "aggregator/alerts/feed.h"
#include "aggregator/alerts/http_poster.h"
#include "aggregator/store/deliveries.h"

namespace firstfault {

// What a destination may consult during one step.
struct DeliveryContext {
  Sql& sql;
  AlertFeed& feed;
  const std::string& destination;
  absl::Time now;
};

// What came of one step, which makes at most one request.
struct DeliveryStep {
  // Empty if all went well.
  std::string error;
  // With an error, false means that the request is given up for good.
  bool retry = false;
  // The least time until the next step.
  absl::Duration rest;
  // How many alerts, from the first, are dealt with. This and the rest count only with no retry.
  std::size_t handled = 0;
  std::vector<FollowUp> follow_ups;

  static DeliveryStep After(const HttpReply& reply, bool error_is_permanent) {
    if (reply.ok()) return {};
    return {reply.description, !error_is_permanent, reply.retry_after};
  }
};

// One way to tell people. It keeps no state that matters: see store/deliveries.h.
class Destination {
 public:
  virtual ~Destination() = default;

  // Takes one alert or more, oldest first.
  virtual DeliveryStep Deliver(std::span<const StoredAlert> alerts,
                               const DeliveryContext& context) = 0;

  // A follow-up is due. It ends unless the step holds it again.
  virtual DeliveryStep Continue(const FollowUp& /*due*/, const DeliveryContext& /*context*/) {
    return {};
  }

  virtual HttpReply SendTest(const v1::Alert& alert) = 0;
};

struct NamedDestination {
  // Such as "webhook" or "webhook-2". Progress is stored under it, so a URL can change.
  std::string name;
  std::unique_ptr<Destination> destination;
};

struct AlertmanagerTiming {
  absl::Duration fires_for = absl::Hours(1);
  absl::Duration resend_every = absl::Minutes(1);
};

std::unique_ptr<Destination> LogDestination();
std::unique_ptr<Destination> WebhookDestination(HttpPoster poster);
std::unique_ptr<Destination> AlertmanagerDestination(HttpPoster poster, AlertmanagerTiming timing);
std::unique_ptr<Destination> SlackDestination(HttpPoster poster, absl::Duration digest_after);

}  // namespace firstfault
