#include "aggregator/alerts/destination.h"
#include "base/json.h"
#include "firstfault/v1/query.pb.h"

namespace firstfault {
namespace {

// Below the 1 MB that common proxies allow by default.
constexpr std::size_t kBodyBytes = 1'000'000;
constexpr int kTooLarge = 413;

std::string Body(std::span<const StoredAlert> alerts) {
  v1::WebhookBody body;
  for (const StoredAlert& stored : alerts) *body.add_alerts() = stored.alert;
  return ToJsonLine(body);
}

class Webhook final : public Destination {
 public:
  explicit Webhook(HttpPoster poster) : poster_(std::move(poster)) {}

  DeliveryStep Deliver(std::span<const StoredAlert> alerts, const DeliveryContext&) override {
    // An alert's JSON is longer than its wire format, by a factor that only converting shows.
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < alerts.size() && bytes <= body_bytes_; ++count)
      bytes += alerts[count].alert.ByteSizeLong();
    std::string body = Body(alerts.first(count));
    while (body.size() > body_bytes_ && count > 1) {
      count = std::max<std::size_t>(count * body_bytes_ / body.size(), 1);
      body = Body(alerts.first(count));
    }
    const HttpReply reply = poster_.Post(body);
    if (reply.code == kTooLarge && count > 1) {
      body_bytes_ = body.size() / 2;
      return {};
    }
    // Any other error may be a receiver that is being repaired, so nothing is dropped for it.
    DeliveryStep step = DeliveryStep::After(reply, reply.code == kTooLarge);
    step.handled = count;
    return step;
  }

  std::vector<FollowUp> Note(const StoredAlert& notice, const DeliveryContext& context) override {
    if (notice.notice != Notice::kConcernEnded) return {};
    return {{.id = std::to_string(notice.number),
             .first_alert = notice.number,
             .last_alert = notice.number,
             .started_at = context.now,
             .due_at = context.now}};
  }

  DeliveryStep Continue(const FollowUp& due, const DeliveryContext& context) override {
    AlertPage page = context.feed.Read(
        context.sql, {.after = due.first_alert - 1, .last = due.last_alert, .with_notices = true});
    if (page.alerts.empty()) return {};  // Retention has taken the job.
    page.alerts[0].alert = ResolvedAlert(page.alerts[0].alert);
    const HttpReply reply = poster_.Post(Body(page.alerts));
    return DeliveryStep::After(reply, reply.code == kTooLarge);
  }

  HttpReply SendTest(const v1::Alert& alert) override {
    const StoredAlert stored{.alert = alert};
    return poster_.Post(Body({&stored, 1}));
  }

 private:
  HttpPoster poster_;
  std::size_t body_bytes_ = kBodyBytes;
};

}  // namespace

MakeDestination ToWebhook(Command& /*command*/) {
  return [](HttpPoster poster) { return std::make_unique<Webhook>(std::move(poster)); };
}

}  // namespace firstfault
