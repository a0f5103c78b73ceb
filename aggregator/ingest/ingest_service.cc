#include "aggregator/ingest/ingest_service.h"

#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "absl/time/clock.h"
#include "aggregator/ingest/clocks.h"
#include "aggregator/ingest/committer.h"
#include "aggregator/ingest/repair.h"
#include "aggregator/server/access.h"
#include "aggregator/server/grpc_glue.h"
#include "aggregator/store/bounds.h"
#include "base/clock.h"
#include "base/printable.h"
#include "firstfault/v1/ingest.grpc.pb.h"
#include "model/values.h"
#include "upgrade/observation.h"

namespace firstfault {
namespace {

constexpr int kWaitingCalls = 32;
constexpr absl::Duration kNameOldAgentsEvery = absl::Minutes(1);

bool IsFromFirstRelease(const v1::IngestRequest& request) {
  return request.agent().version().starts_with("0.1.") ||
         std::ranges::any_of(request.observations(), HasRetiredFields);
}

std::string Flatten(const grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  std::string bytes;
  if (!buffer.Dump(&slices).ok()) return bytes;
  bytes.reserve(buffer.Length());
  for (const grpc::Slice& slice : slices) {
    bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  }
  return bytes;
}

template <class List>
auto TakeAll(List& list) {
  return std::vector<typename List::value_type>(std::move_iterator(list.begin()),
                                                std::move_iterator(list.end()));
}

}  // namespace

// A completion queue, since the threads of gRPC 1.51's callback API sleep for 100 ms at a time when
// idle. Raw bytes, since gRPC would end a stream at its first malformed string.
struct IngestService::Shared {
  Committer& committer;
  const Access& access;
  prometheus::Gauge& open_streams;
  prometheus::Counter& requests;
  prometheus::Counter& repaired;
  prometheus::Counter& malformed;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  v1::IngestService::WithRawMethod_Ingest<v1::IngestService::Service> service;
  std::shared_ptr<const Grammar> grammar = Grammar::Create({}).value();
  std::atomic<std::int64_t> named_old_agent_ns = INT64_MIN;
  std::atomic<int> streams = 0;
  std::vector<std::jthread> threads;
};

// Read, commit, acknowledge, and again. It has one step outstanding at a time, so it needs no lock,
// and an agent that sends faster than we commit is held back by flow control. It deletes itself.
class IngestService::Stream {
 public:
  static void Await(Shared& shared) {
    ++shared.streams;
    auto* stream = new Stream(shared);
    shared.service.RequestIngest(&stream->context_, &stream->call_, shared.queue.get(),
                                 shared.queue.get(), stream);
  }

  void StepDone(bool ok) { (this->*next_)(ok); }

 private:
  // What has become of the requests that may wait. They can outlast the stream.
  struct WaitingRequests {
    std::atomic<int> count = 0;
    std::atomic<std::uint64_t> committed = 0;
    std::atomic<bool> refused = false;
  };

  explicit Stream(Shared& shared) : shared_(shared) {}

  void Accepted(bool ok) {
    if (!ok) return Delete();
    Await(shared_);
    shared_.open_streams.Increment();
    const absl::Status allowed = shared_.access.Check(Right::kSend, AuthorizationOf(context_));
    allowed.ok() ? Read() : Finish(allowed);
  }

  void Read() {
    next_ = &Stream::Received;
    call_.Read(&buffer_, this);
  }

  void Received(bool ok) {
    if (!ok) return Finish(absl::OkStatus());
    agent_.last_heard = absl::Now();
    shared_.requests.Increment();
    const std::string bytes = Flatten(buffer_);
    buffer_.Clear();
    v1::IngestRequest request;
    int malformed = 0;
    if (!ParseLeniently(bytes, request, malformed)) {
      return Finish(absl::InvalidArgumentError("the message is not an IngestRequest"));
    }
    const bool first = agent_.id.empty();
    if (first && request.agent().id().empty()) {
      return Finish(absl::InvalidArgumentError("a stream's first request needs agent.id"));
    }
    if (IsFromFirstRelease(request))
      return RefuseOldAgent(first ? request.agent().host() : agent_.host);
    NoteContact(request, first);
    NoteDamage(Repair(shared_.grammar->secrets, request), malformed);
    if (NoteWrongClock(agent_.host, request) && !std::exchange(warned_of_clock_, true)) {
      spdlog::warn("the clock on {} is {:+.1f} s from ours; reports allow for that", agent_.host,
                   request.clock().ahead_seconds());
    }
    Store(request, first, bytes.size());
  }

  void Store(v1::IngestRequest& request, bool first, std::size_t bytes) {
    const std::uint64_t sequence = request.sequence();
    const bool routine = !first && !request.closing() && shared_.committer.ready();
    const bool heartbeat = request.observations().empty() && request.coverage().empty();
    if (routine && heartbeat && waiting_->count == 0) return Acknowledge(sequence);
    Upload upload{agent_.id, TakeAll(*request.mutable_observations()),
                  TakeAll(*request.mutable_coverage()), routine && request.may_wait()};
    if (!upload.may_wait) {
      return shared_.committer.Submit(std::move(upload), bytes,
                                      [this, sequence](const absl::Status& status) {
                                        status.ok() ? Acknowledge(sequence) : Finish(status);
                                      });
    }
    ++waiting_->count;
    shared_.committer.Submit(std::move(upload), bytes,
                             [waiting = waiting_, sequence](const absl::Status& status) {
                               if (!status.ok()) waiting->refused = true;
                               if (!waiting->refused) waiting->committed = sequence;
                               --waiting->count;
                             });
    Acknowledge(std::max(acknowledged_, waiting_->committed.load()));
  }

  // It keeps what it could not send, and tries again until it is upgraded.
  void RefuseOldAgent(const std::string& host) {
    const absl::Time now = SteadyNow();
    if (now - kNameOldAgentsEvery > absl::FromUnixNanos(shared_.named_old_agent_ns)) {
      shared_.named_old_agent_ns = absl::ToUnixNanos(now);
      spdlog::warn("the agent on {} is of release 0.1, and is refused; upgrade firstfault-agent",
                   Printable(host, kMaxNameBytes));
    }
    Finish(absl::FailedPreconditionError(
        "requests of release 0.1 are no longer read; upgrade firstfault-agent and keep its "
        "--state-dir, and it then sends all that is waiting"));
  }

  void NoteContact(const v1::IngestRequest& request, bool first) {
    if (first) {
      agent_.id = FitName(request.agent().id(), kMaxNameBytes);
      agent_.host = FitName(request.agent().host(), kMaxNameBytes);
      agent_.version = FitName(request.agent().version(), kMaxNameBytes);
    }
    agent_.closed |= request.closing();
    shared_.committer.presence().Heard(agent_, first);
  }

  void NoteDamage(int repaired, int malformed) {
    if (repaired + malformed == 0) return;
    shared_.repaired.Increment(repaired);
    shared_.malformed.Increment(malformed);
    if (std::exchange(warned_, true)) return;
    spdlog::warn("the agent on {} sent bad entries: {} repaired, {} malformed and left out",
                 agent_.host, repaired, malformed);
  }

  void Acknowledge(std::uint64_t sequence) {
    if (waiting_->refused) return Finish(absl::UnavailableError("a request could not be stored"));
    acknowledged_ = sequence;
    v1::IngestResponse response;
    response.set_sequence(sequence);
    *response.mutable_received_at() = ToTimestamp(agent_.last_heard);
    *response.mutable_answered_at() = ToTimestamp(absl::Now());
    const grpc::Slice slice(response.SerializeAsString());
    next_ = &Stream::Acknowledged;
    call_.Write(grpc::ByteBuffer(&slice, 1), this);
  }

  void Acknowledged(bool ok) { ok ? Read() : Finish(absl::CancelledError("")); }

  void Finish(const absl::Status& status) {
    next_ = &Stream::Finished;
    call_.Finish(ToGrpc(status), this);
  }

  void Finished(bool /*ok*/) {
    shared_.open_streams.Decrement();
    Delete();
  }

  void Delete() {
    std::atomic<int>& streams = shared_.streams;
    delete this;
    if (--streams == 0) streams.notify_all();
  }

  Shared& shared_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> call_{&context_};
  grpc::ByteBuffer buffer_;
  void (Stream::*next_)(bool) = &Stream::Accepted;
  AgentContact agent_;
  std::uint64_t acknowledged_ = 0;
  std::shared_ptr<WaitingRequests> waiting_ = std::make_shared<WaitingRequests>();
  bool warned_ = false;
  bool warned_of_clock_ = false;
};

IngestService::IngestService(grpc::ServerBuilder& builder, Committer& committer,
                             const Access& access, Metrics& metrics)
    : shared_(new Shared{
          committer, access, metrics.Gauge("agent_streams", "Agents connected to this aggregator."),
          metrics.Counter("ingest_requests_total", "Requests from agents, heartbeats included."),
          metrics.Counter("repaired_entries_total", "Entries that were cut to fit the limits."),
          metrics.Counter("malformed_entries_total", "Entries that could not be parsed."),
          builder.AddCompletionQueue()}) {
  builder.RegisterService(&shared_->service);
}

IngestService::~IngestService() {
  shared_->queue->Shutdown();
  shared_->threads.clear();
  void* tag = nullptr;
  bool ok = false;
  // Nothing is left, but gRPC wants a queue read to its end even if it was never started.
  shared_->queue->Next(&tag, &ok);
}

void IngestService::Start() {
  for (int i = 0; i < kWaitingCalls; ++i) Stream::Await(*shared_);
  const unsigned threads = std::clamp(std::thread::hardware_concurrency() / 2, 1U, 8U);
  for (unsigned i = 0; i < threads; ++i) {
    shared_->threads.emplace_back([this] {
      void* tag = nullptr;
      bool ok = false;
      while (shared_->queue->Next(&tag, &ok)) static_cast<Stream*>(tag)->StepDone(ok);
    });
  }
}

void IngestService::Stop() {
  for (int left = shared_->streams; left > 0; left = shared_->streams) shared_->streams.wait(left);
}

}  // namespace firstfault
