#include "agent/send/uplink.h"

#include <grpcpp/grpcpp.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <random>

#include "absl/time/clock.h"
#include "agent/send/clock_gauge.h"
#include "base/clock.h"
#include "base/command.h"
#include "firstfault/v1/ingest.grpc.pb.h"

namespace firstfault {
namespace {

constexpr absl::Duration kHeartbeat = absl::Seconds(10);
// Each silent nameserver takes 5 s of it. The channel gives up on a silent host by itself.
constexpr absl::Duration kConnectTimeout = absl::Seconds(30);
constexpr absl::Duration kFinishTimeout = absl::Seconds(4);
// With another aggregator to turn to: how long one may be silent, and then take over a health
// check.
constexpr absl::Duration kDoubtAfter = absl::Seconds(2);
constexpr absl::Duration kHealthTimeout = absl::Seconds(4);
// Long enough for an aggregator that is working through every rank of a cluster.
constexpr absl::Duration kAcknowledgeTimeout = absl::Seconds(30);
constexpr absl::Duration kFirstRetry = absl::Milliseconds(50);
constexpr absl::Duration kLongestRetry = absl::Seconds(2);
constexpr absl::Duration kStopCheck = absl::Milliseconds(50);
constexpr std::size_t kCompressAbove = 2 << 10;

// One ingest stream, with one operation at a time, each of which can time out.
class Stream {
 public:
  Stream(const Client& client, const std::string& address,
         const std::atomic<std::int64_t>& give_up_ns)
      : address_(address),
        give_up_ns_(give_up_ns),
        has_others_(client.addresses().size() > 1),
        channel_(client.NewChannel(address)),
        stub_(channel_) {
    client.Authorize(context_);
    context_.set_compression_algorithm(GRPC_COMPRESS_GZIP);
    call_ = stub_.PrepareAsyncIngest(&context_, &queue_);
  }

  ~Stream() {
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  bool Start() {
    call_->StartCall(this);
    return Await(kConnectTimeout);
  }

  // The sequence number up to which requests are committed.
  std::uint64_t committed() const { return committed_; }

  bool Exchange(v1::IngestRequest& request) {
    request.set_sequence(++sequence_);
    const absl::Time sent = SteadyNow();
    if (const auto offset = clock_.Offset(absl::Now(), sent)) *request.mutable_clock() = *offset;
    grpc::WriteOptions options;
    if (request.ByteSizeLong() < kCompressAbove) options.set_no_compression();
    call_->Write(request, options, this);
    // A write that succeeds proves nothing. Only the answer does.
    if (!Await(kAcknowledgeTimeout, has_others_)) return false;
    v1::IngestResponse response;
    do {
      call_->Read(&response, this);
      if (!Await(kAcknowledgeTimeout, has_others_)) return false;
    } while (response.sequence() < request.sequence() && !request.may_wait());
    committed_ = response.sequence();
    clock_.Note(sent, response, SteadyNow());
    return true;
  }

  void Close() {
    call_->WritesDone(this);
    Await(kStopCheck);
    End().IgnoreError();
  }

  // Why it broke.
  absl::Status End() {
    const bool timed_out = timed_out_;
    grpc::Status status;
    call_->Finish(&status, this);
    Await(kFinishTimeout);
    if (timed_out || status.ok()) status = {grpc::StatusCode::UNAVAILABLE, "no answer"};
    return ExplainFailure(address_, status);
  }

 private:
  bool Await(absl::Duration timeout, bool doubting = false) {
    const absl::Time deadline = SteadyNow() + timeout;
    absl::Time doubt_at = doubting ? SteadyNow() + kDoubtAfter : absl::InfiniteFuture();
    const gpr_timespec check =
        gpr_time_from_millis(absl::ToInt64Milliseconds(kStopCheck), GPR_TIMESPAN);
    void* tag = nullptr;
    bool ok = false;
    while (queue_.AsyncNext(&tag, &ok, check) == grpc::CompletionQueue::TIMEOUT) {
      const absl::Time now = SteadyNow();
      const absl::Duration left = std::min(deadline, absl::FromUnixNanos(give_up_ns_)) - now;
      if (left > absl::ZeroDuration() && now < doubt_at) continue;
      if (left > absl::ZeroDuration() && IsAlive(channel_, std::min(left, kHealthTimeout))) {
        doubt_at = SteadyNow() + kDoubtAfter;
        continue;
      }
      doubt_at = absl::InfiniteFuture();
      timed_out_ = true;
      context_.TryCancel();
    }
    return ok && !timed_out_;
  }

  std::string address_;
  const std::atomic<std::int64_t>& give_up_ns_;
  const bool has_others_;
  std::shared_ptr<grpc::Channel> channel_;
  v1::IngestService::Stub stub_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::IngestRequest, v1::IngestResponse>> call_;
  std::uint64_t sequence_ = 0;
  std::uint64_t committed_ = 0;
  ClockGauge clock_;
  bool timed_out_ = false;
};

}  // namespace

Uplink::Uplink(Client client, Identity identity, Outbox& outbox)
    : client_(std::move(client)),
      identity_(std::move(identity)),
      outbox_(outbox),
      thread_([this] { Run(); }) {}

bool Uplink::Stop(absl::Duration patience) {
  if (!thread_.joinable()) return delivered_;
  {
    const std::lock_guard lock(mutex_);
    give_up_ns_ = absl::ToUnixNanos(SteadyNow() + patience);
  }
  stopping_.notify_one();
  outbox_.Close();
  thread_.join();
  return delivered_;
}

absl::Status Uplink::Converse(const std::string& address, bool& answered) {
  Stream stream(client_, address, give_up_ns_);
  // Its answer measures our clock before any finding leaves.
  v1::IngestRequest greeting;
  greeting.mutable_agent()->set_id(identity_.agent_id);
  greeting.mutable_agent()->set_host(identity_.host);
  greeting.mutable_agent()->set_version(Version());
  if (!stream.Start() || !stream.Exchange(greeting)) return stream.End();
  std::map<std::uint64_t, Outbox::Batch> uncommitted;
  while (true) {
    Outbox::Batch batch = outbox_.Next(answered ? kHeartbeat : absl::ZeroDuration());
    v1::IngestRequest request;
    request.set_closing(batch.last);
    request.set_may_wait(!batch.last && batch.coverage.empty() && !batch.observations.empty() &&
                         std::ranges::all_of(batch.observations, &v1::Observation::has_work));
    for (v1::Observation& observation : batch.observations)
      *request.add_observations() = std::move(observation);
    for (v1::JobCoverage& coverage : batch.coverage) *request.add_coverage() = std::move(coverage);
    if (!stream.Exchange(request)) return stream.End();

    uncommitted[request.sequence()].versions = std::move(batch.versions);
    while (!uncommitted.empty() && uncommitted.begin()->first <= stream.committed())
      outbox_.Acknowledge(uncommitted.extract(uncommitted.begin()).mapped());
    if (!std::exchange(answered, true)) {
      ++connections_;
      if (std::exchange(complained_, false))
        spdlog::info("connected to the aggregator at {}", address);
    }
    if (batch.last) {
      stream.Close();
      return absl::OkStatus();
    }
  }
}

void Uplink::Run() {
  std::minstd_rand random(std::random_device{}());
  const std::vector<std::string>& addresses = client_.addresses();
  // Starting anywhere spreads a cluster's agents over its aggregators.
  std::size_t next = random() % addresses.size();
  absl::Duration retry = kFirstRetry;
  for (std::size_t failures = 0; absl::ToUnixNanos(SteadyNow()) < give_up_ns_; ++next) {
    bool answered = false;
    const bool last_try = give_up_ns_ != INT64_MAX;
    const absl::Status status = Converse(addresses[next % addresses.size()], answered);
    delivered_ = status.ok();
    if (delivered_) return;
    outbox_.Resend();
    if (answered) {
      failures = 0;
      retry = kFirstRetry;
      continue;
    }
    if (!std::exchange(complained_, true))
      spdlog::warn("{}; trying again until it answers", std::string(status.message()));
    if (++failures % addresses.size() != 0) continue;
    if (last_try) return;

    const absl::Duration pause = retry * std::uniform_real_distribution(0.5, 1.0)(random);
    retry = std::min(2 * retry, kLongestRetry);
    std::unique_lock lock(mutex_);
    stopping_.wait_for(lock, absl::ToChronoNanoseconds(pause),
                       [&] { return give_up_ns_ != INT64_MAX; });
  }
}

}  // namespace firstfault
