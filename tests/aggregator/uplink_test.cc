#include "agent/send/uplink.h"

#include <gmock/gmock.h>
#include <grpcpp/grpcpp.h>

#include "firstfault/v1/ingest.grpc.pb.h"
#include "model/values.h"
#include "tests/aggregator/fixtures.h"

namespace firstfault {
namespace {

// The far end of the real protocol, on loopback.
class UplinkTest : public testing::Test, public v1::IngestService::Service {
 protected:
  UplinkTest() {
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_)
                  .RegisterService(this)
                  .BuildAndStart();
    outbox_.Observe({FailedRank(3)});
  }

  grpc::Status Ingest(
      grpc::ServerContext*,
      grpc::ServerReaderWriter<v1::IngestResponse, v1::IngestRequest>* stream) override {
    for (v1::IngestRequest request; stream->Read(&request);) {
      v1::IngestResponse response;
      response.set_sequence(request.sequence() - (request.may_wait() ? 1 : 0));
      if (ahead_) {
        *response.mutable_received_at() = ToTimestamp(absl::Now() + *ahead_);
        *response.mutable_answered_at() = response.received_at();
      }
      if (!request.observations().empty()) {
        const std::lock_guard lock(mutex_);
        findings_.push_back(request);
        if (refusals_-- > 0) return {grpc::UNAVAILABLE, "too busy"};
      }
      said_goodbye_ = request.closing();
      stream->Write(response);
    }
    return grpc::Status::OK;
  }

  Uplink Start() {
    return {*Client::Create({.addresses = {absl::StrCat("127.0.0.1:", port_)}}),
            {"id", "node"},
            outbox_};
  }

  std::vector<v1::IngestRequest> Deliver() {
    Uplink uplink = Start();
    EXPECT_TRUE(Eventually([&] { return outbox_.Unacknowledged().empty(); }));
    EXPECT_TRUE(uplink.Stop(absl::Seconds(30)));
    const std::lock_guard lock(mutex_);
    return findings_;
  }

  std::atomic<int> refusals_ = 0;
  std::optional<absl::Duration> ahead_;
  std::atomic<bool> said_goodbye_ = false;
  std::mutex mutex_;
  std::vector<v1::IngestRequest> findings_;
  Outbox outbox_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

TEST_F(UplinkTest, SendsAgainUntilAcknowledgedAndSaysGoodbye) {
  refusals_ = 2;
  const std::vector<v1::IngestRequest> requests = Deliver();
  ASSERT_EQ(requests.size(), 3);
  EXPECT_EQ(requests.back().observations(0).writer().rank(), 3);
  EXPECT_TRUE(said_goodbye_);
}

TEST_F(UplinkTest, KeepsWhatWasNotAcknowledgedAtAStop) {
  refusals_ = 1'000'000;
  EXPECT_FALSE(Start().Stop(absl::Milliseconds(200)));
  EXPECT_EQ(outbox_.Unacknowledged().size(), 1);
  EXPECT_FALSE(said_goodbye_);
}

TEST_F(UplinkTest, AFailureOvertakesWorkWhichIsKeptUntilItIsCommitted) {
  outbox_.Acknowledge(outbox_.Next(absl::ZeroDuration()));
  v1::Observation work = FailedRank(0);
  work.clear_asserts();
  work.mutable_work()->mutable_tally()->set_steps(1);
  outbox_.Observe({work});
  Uplink uplink = Start();
  ASSERT_TRUE(Eventually([&] { return uplink.connections() == 1; }));
  EXPECT_EQ(outbox_.Unacknowledged().size(), 1);

  outbox_.Observe({FailedRank(3)});
  EXPECT_TRUE(Eventually([&] { return outbox_.Unacknowledged().empty(); }));
  const std::lock_guard lock(mutex_);
  ASSERT_EQ(findings_.size(), 2);
  EXPECT_TRUE(findings_[0].may_wait());
  EXPECT_FALSE(findings_[1].may_wait());
}

TEST_F(UplinkTest, MeasuresItsClockBeforeTheFirstFindingLeaves) {
  ahead_ = absl::Hours(1);
  const v1::ClockOffset clock = Deliver().at(0).clock();
  EXPECT_NEAR(clock.ahead_seconds(), -3600, clock.error_seconds() + 0.1);
  EXPECT_LT(clock.error_seconds(), 30);
}

TEST_F(UplinkTest, ClaimsNoMeasureWhereTheAggregatorGivesNoTimes) {
  EXPECT_FALSE(Deliver().at(0).has_clock());
}

}  // namespace
}  // namespace firstfault
