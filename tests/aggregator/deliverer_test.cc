#include "aggregator/alerts/deliverer.h"

#include <gmock/gmock.h>

#include <deque>
#include <mutex>

#include "aggregator/store/commit.h"
#include "tests/aggregator/fixtures.h"

namespace firstfault {
namespace {

class DelivererTest : public DatabaseTest {
 protected:
  // Takes one alert at a time, and answers from the test's script for as long as that lasts.
  class Scripted final : public Destination {
   public:
    explicit Scripted(DelivererTest& test) : test_(test) {}

    DeliveryStep Deliver(std::span<const StoredAlert> alerts, const DeliveryContext&) override {
      DeliveryStep step = test_.Answer(absl::StrCat("rank ", alerts.front().alert.rank()));
      step.handled = 1;
      return step;
    }
    DeliveryStep Continue(const FollowUp& due, const DeliveryContext&) override {
      return test_.Answer(due.id);
    }
    HttpReply SendTest(const v1::Alert&) override { return {}; }

   private:
    DelivererTest& test_;
  };

  DeliveryStep Answer(const std::string& request) {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
    if (script_.empty()) return {};
    DeliveryStep step = script_.front();
    script_.pop_front();
    return step;
  }

  void Start() {
    deliverer_.reset();
    deliverer_.emplace(NamedDestination{"test", std::make_unique<Scripted>(*this)}, lock_key_,
                       database_, feed_, metrics_);
  }

  void Fail(std::uint32_t rank) {
    const Upload upload{"agent", {FailedRank(rank)}};
    const Upload* const uploads[] = {&upload};
    sql_->Write([&] { StoreUploads(*sql_, uploads, {absl::Now()}); });
    feed_.bell().Ring();
  }

  // All requests, once there are `count` and the deliverer has run out of work.
  std::vector<std::string> Requests(std::size_t count) {
    Eventually([&] {
      const std::lock_guard lock(mutex_);
      return requests_.size() >= count;
    });
    deliverer_.reset();
    return requests_;
  }

  const std::int32_t lock_key_ = RegisterDestination(*sql_, "test");
  std::mutex mutex_;
  std::deque<DeliveryStep> script_;
  std::vector<std::string> requests_;
  Metrics metrics_;
  AlertFeed feed_{database_, {}};
  std::optional<Deliverer> deliverer_;
};

TEST_F(DelivererTest, RepeatsAFailedRequestAndGivesUpARefusedOne) {
  script_ = {{.error = "down", .retry = true}, {}, {.error = "gone"}};
  for (const std::uint32_t rank : {0, 1, 2}) Fail(rank);
  Start();
  EXPECT_THAT(Requests(4), testing::ElementsAre("rank 0", "rank 0", "rank 1", "rank 2"));
  EXPECT_THAT(metrics_.Render(), testing::HasSubstr("dropped_total{destination=\"test\"} 1"));
}

TEST_F(DelivererTest, ASuccessorCarriesOnAndPutsAlertsBeforeFollowUps) {
  // The rest keeps the first deliverer from the follow-up.
  script_ = {{.rest = absl::Hours(1), .follow_ups = {{.id = "digest", .due_at = absl::Now()}}}};
  Fail(0);
  Start();
  EXPECT_THAT(Requests(1), testing::ElementsAre("rank 0"));
  Fail(1);
  Start();
  EXPECT_THAT(Requests(3), testing::ElementsAre("rank 0", "rank 1", "digest"));
  EXPECT_FALSE(NextFollowUp(*sql_, "test"));
}

TEST_F(DelivererTest, IsStalledWhileItCannotReadItsAlerts) {
  Fail(0);
  Hide("alerts");
  Start();
  ASSERT_TRUE(Eventually([&] { return deliverer_->stalled(); }));
  Restore("alerts");
  EXPECT_TRUE(Eventually([&] { return !deliverer_->stalled(); }));
  EXPECT_THAT(Requests(1), testing::ElementsAre("rank 0"));
}

}  // namespace
}  // namespace firstfault
