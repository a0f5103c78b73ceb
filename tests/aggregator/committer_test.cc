#include "aggregator/ingest/committer.h"

#include <future>

#include "aggregator/store/jobs.h"
#include "tests/aggregator/fixtures.h"

namespace firstfault {
namespace {

class CommitterTest : public DatabaseTest {
 protected:
  std::future<absl::Status> Submit(std::uint32_t rank, std::size_t bytes = 100) {
    const auto answer = std::make_shared<std::promise<absl::Status>>();
    committer_.Submit({"agent", {FailedRank(rank)}}, bytes,
                      [answer](const absl::Status& status) { answer->set_value(status); });
    return answer->get_future();
  }

  std::int64_t Stored() { return sql_->SelectInt("SELECT count(*) FROM observations"); }

  Metrics metrics_;
  Bell alerts_;
  Committer committer_{database_, {}, alerts_, metrics_};
};

TEST_F(CommitterTest, AnswersOnceTheUploadIsStoredAndRingsOnlyForNewAlerts) {
  EXPECT_TRUE(Submit(0).get().ok());
  EXPECT_EQ(Stored(), 1);
  EXPECT_EQ(alerts_.rings(), 1);
  EXPECT_TRUE(Submit(0).get().ok());
  EXPECT_EQ(alerts_.rings(), 1);
}

TEST_F(CommitterTest, RidesOutAShortFailureAndStoresNoHalfOfIt) {
  Hide("alerts");
  std::future<absl::Status> answer = Submit(0);
  ASSERT_TRUE(Eventually([&] { return !committer_.ready(); }));
  EXPECT_EQ(Stored(), 0);
  Restore("alerts");
  EXPECT_TRUE(answer.get().ok());
  EXPECT_TRUE(committer_.ready());
  EXPECT_EQ(Stored(), 1);
}

TEST_F(CommitterTest, AllOfABurstIsStoredAndAnswered) {
  constexpr std::uint32_t kRanks = 4500;
  std::vector<std::future<absl::Status>> answers;
  // Holds up the committer, so that the burst queues.
  std::promise<void> queued;
  committer_.Submit({"agent", {FailedRank(0)}}, 100,
                    [all = queued.get_future().share()](const absl::Status&) { all.wait(); });
  ASSERT_TRUE(Eventually([&] { return Stored() == 1; }));
  for (std::uint32_t rank = 1; rank < kRanks; ++rank) answers.push_back(Submit(rank));
  queued.set_value();

  for (std::future<absl::Status>& answer : answers) ASSERT_TRUE(answer.get().ok());
  EXPECT_EQ(sql_->SelectInt("SELECT count(*) FROM alerts"), kRanks);
  EXPECT_EQ(ReadReport(*sql_, FailedRank(0).stream().job_id(), {}).failed_ranks_size(), kRanks);
}

TEST_F(CommitterTest, RefusesMoreThanItMayQueue) {
  EXPECT_TRUE(absl::IsUnavailable(Submit(0, 257 << 20).get()));
  EXPECT_TRUE(Submit(1, 200 << 20).get().ok());
  EXPECT_TRUE(Submit(2, 200 << 20).get().ok());
  EXPECT_EQ(Stored(), 2);
}

TEST_F(CommitterTest, CommitsWhatIsQueuedAtAStopAndRefusesTheRest) {
  for (std::uint32_t rank = 0; rank < 50; ++rank) Submit(rank);
  committer_.Stop();
  EXPECT_TRUE(absl::IsUnavailable(Submit(50).get()));
  EXPECT_EQ(Stored(), 50);
  EXPECT_FALSE(committer_.ready());
}

TEST_F(CommitterTest, RefusesWhatItCannotStoreAtAStop) {
  Hide("alerts");
  std::future<absl::Status> answer = Submit(0);
  committer_.Stop();
  EXPECT_TRUE(absl::IsUnavailable(answer.get()));
}

}  // namespace
}  // namespace firstfault
