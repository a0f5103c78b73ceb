// Plays many agents over the real protocol, each on a connection of its own. cluster.py drives it
// with one command a line on stdin:
//
//   fail JOB RANKS   that many ranks assert, eight to an agent
//   work FILE        each agent follows a healthy job, whose work is like the file's Observation
//   status           prints how many agents are connected, and how many have something to send

#include <fmt/core.h>
#include <grpcpp/alarm.h>
#include <grpcpp/channel.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/generic_stub.h>

#include <array>
#include <deque>
#include <fstream>
#include <functional>
#include <future>
#include <iostream>
#include <random>
#include <sstream>
#include <thread>

#include "absl/time/clock.h"
#include "base/command.h"
#include "base/process.h"
#include "firstfault/v1/ingest.grpc.pb.h"
#include "model/values.h"
#include "rpc/client.h"

namespace firstfault {
namespace {

constexpr char kIngest[] = "/firstfault.v1.IngestService/Ingest";
constexpr std::uint32_t kRanksPerAgent = 8;
constexpr absl::Duration kHeartbeat = absl::Seconds(10);
constexpr absl::Duration kTick = absl::Milliseconds(100);

// One thread cannot serve every agent's handshake before they all time out.
constexpr int kMostConnecting = 500;

// A completion queue's tag.
using Callback = std::function<void(bool ok)>;

// What an agent has once PyTorch's embedding assert and its traceback are in a rank's stderr.
v1::Observation Failure(const std::string& job, std::uint32_t rank, const std::string& host) {
  const std::string log = fmt::format("/logs/{}/attempt_0/{}", job, rank % kRanksPerAgent);
  v1::Observation observation;
  v1::StreamKey& stream = *observation.mutable_stream();
  stream.set_job_id(job);
  stream.set_log(host + ":" + log);
  stream.mutable_run()->set_launcher_restart(0);
  observation.set_source("stderr");
  observation.set_progress(9'000'000);
  observation.set_opens_failure(true);
  observation.add_readers(host);
  (*observation.mutable_labels())["user"] = "trainer";
  v1::Writer& writer = *observation.mutable_writer();
  writer.set_rank(rank);
  writer.set_local_rank(rank % kRanksPerAgent);
  writer.set_one_process(true);
  writer.set_on_reader_host(true);

  v1::Finding& finding = *observation.add_asserts();
  finding.set_file("/pytorch/aten/src/ATen/native/cuda/Indexing.cu");
  finding.set_line(1515);
  finding.set_function("indexSelectSmallIndex");
  finding.set_condition("srcIndex < srcSelectDimSize");
  finding.set_threads(4096);
  finding.set_lines(4096);
  finding.set_block("0,0,0");
  finding.set_thread("32,0,0");
  for (int step = 48209; step <= 48211; ++step) {
    finding.add_context(fmt::format("step {} loss 1.93 grad_norm 0.41 tokens/s 11873", step));
  }
  finding.mutable_seen()->set_path(log + "/stderr.log");
  finding.mutable_seen()->set_line(88123);
  *finding.mutable_seen()->mutable_read_at() = ToTimestamp(absl::Now());

  v1::Evidence& error = *observation.add_evidence();
  error.set_row("assert-error");
  error.set_role(v1::Evidence::FAILURE);
  error.set_kind(v1::Cause::DEVICE_ASSERT);
  error.set_error(v1::DEVICE_ASSERT);
  error.set_says("hit a device-side assert");
  error.set_text("torch.AcceleratorError: CUDA error: device-side assert triggered");
  *error.mutable_seen() = finding.seen();
  error.mutable_seen()->set_line(92240);
  error.mutable_frame()->set_file("/workspace/train.py");
  error.mutable_frame()->set_line(212);
  error.mutable_frame()->set_function("train_step");
  return observation;
}

constexpr std::uint32_t kStepsPerSending = 5;
constexpr absl::Duration kWorkEvery = absl::Seconds(kStepsPerSending);

// By a step a second.
void Advance(v1::Observation& observation) {
  observation.set_progress(observation.progress() + kStepsPerSending);
  v1::Work& work = *observation.mutable_work();
  work.mutable_tally()->set_steps(work.tally().steps() + kStepsPerSending);
  v1::Stretch& stretch = *work.mutable_stretches()->rbegin();
  v1::Step& last = *stretch.mutable_last();
  last.set_number(last.number() + kStepsPerSending);
  last.set_done(last.done() + kStepsPerSending);
  last.set_seconds(last.seconds() + kStepsPerSending);
  v1::Sighting& seen = *stretch.mutable_last_seen();
  seen.set_line(seen.line() + kStepsPerSending);
  *seen.mutable_read_at() = ToTimestamp(absl::Now());
}

// Sends one request at a time until it is acknowledged, and moves on to the next address when its
// stream breaks. All its functions run on the queue's thread.
class Agent {
 public:
  Agent(std::uint32_t index, const Client& client, grpc::CompletionQueue& queue)
      : index_(index), next_address_(index), random_(index), client_(client), queue_(queue) {}

  bool connected() const { return connected_; }
  bool busy() const { return !unacknowledged_.empty(); }

  void Fail(const std::string& job, std::uint32_t ranks) {
    v1::IngestRequest request;
    v1::JobCoverage& coverage = *request.add_coverage();
    coverage.set_job_id(job);
    for (std::uint32_t rank = index_ * kRanksPerAgent;
         rank < std::min(ranks, (index_ + 1) * kRanksPerAgent); ++rank) {
      *request.add_observations() = Failure(job, rank, host());
      coverage.add_logs(rank);
    }
    unacknowledged_.emplace_back(request.SerializeAsString());
    Send();
  }

  // From now on it follows a healthy job of its own, whose work is like this.
  void Work(const v1::Observation& work) {
    work_ = work;
    work_->mutable_stream()->set_job_id(host());
    work_due_ = absl::Now() + kWorkEvery * std::uniform_real_distribution(0.0, 1.0)(random_);
    v1::IngestRequest request;
    request.add_coverage()->set_job_id(host());
    unacknowledged_.emplace_back(request.SerializeAsString());
    Send();
  }

  void Tick(absl::Time now) {
    if (work_ && now >= work_due_) Send();
    if (now < due_) return;
    if (connection_ != nullptr) return Send();
    if (connecting_ < kMostConnecting) Connect();
  }

 private:
  struct Connection {
    std::shared_ptr<grpc::Channel> channel;
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncReaderWriter<grpc::ByteBuffer, v1::IngestResponse>> stream;
    v1::IngestResponse response;
    grpc::Status status;
    std::uint64_t sequence = 0;
    bool idle = false;
    bool carries_data = false;
    bool may_wait = false;
    // Of the write and the read of one request.
    int steps_left = 0;
    bool broken = false;
  };

  std::string host() const { return fmt::format("node{:05}", index_); }

  void Connect() {
    ++connecting_;
    const std::vector<std::string>& addresses = client_.addresses();
    connection_ = std::make_unique<Connection>();
    connection_->channel = client_.NewChannel(addresses[next_address_++ % addresses.size()]);
    client_.Authorize(connection_->context);
    connection_->context.set_compression_algorithm(GRPC_COMPRESS_GZIP);
    connection_->stream =
        grpc::TemplatedGenericStub<grpc::ByteBuffer, v1::IngestResponse>(connection_->channel)
            .PrepareCall(&connection_->context, kIngest, &queue_);
    connection_->stream->StartCall(&started_);
  }

  void Started(bool ok) {
    --connecting_;
    if (!ok) return Finish();
    connection_->idle = true;
    // A read is always outstanding, so a broken stream is noticed at once.
    connection_->stream->Read(&connection_->response, &read_);
    Send();
  }

  void Send() {
    if (connection_ == nullptr || !std::exchange(connection_->idle, false)) return;
    v1::IngestRequest request;
    connection_->carries_data = busy();
    request.set_sequence(++connection_->sequence);
    if (request.sequence() == 1) {
      request.mutable_agent()->set_id(host());
      request.mutable_agent()->set_host(host());
    }
    if (work_ && !busy() && absl::Now() >= work_due_) {
      work_due_ += kWorkEvery;
      Advance(*work_);
      *request.add_observations() = *work_;
      request.set_may_wait(true);
    }
    connection_->may_wait = request.may_wait();
    connection_->steps_left = 2;
    writing_ = true;
    // One message after another is read as their merger.
    const std::array parts = {grpc::Slice(request.SerializeAsString()),
                              busy() ? unacknowledged_.front() : grpc::Slice()};
    grpc::WriteOptions options;
    if (!request.may_wait()) options.set_no_compression();
    connection_->stream->Write(grpc::ByteBuffer(parts.data(), parts.size()), options, &written_);
    due_ = absl::Now() + kHeartbeat;
  }

  void Written(bool /*ok*/) {
    writing_ = false;
    connection_->broken ? Finish() : StepDone();
  }

  void Read(bool ok) {
    connected_ = ok;
    if (!ok) {
      connection_->broken = true;
      connection_->idle = false;
      if (!writing_) Finish();
      return;
    }
    if (!connection_->may_wait && connection_->response.sequence() != connection_->sequence)
      std::abort();
    if (connection_->carries_data) unacknowledged_.pop_front();
    connection_->stream->Read(&connection_->response, &read_);
    StepDone();
  }

  void StepDone() {
    connection_->idle = --connection_->steps_left == 0;
    if (busy()) Send();
  }

  void Finish() { connection_->stream->Finish(&connection_->status, &finished_); }

  void Finished(bool /*ok*/) {
    connection_.reset();
    due_ = absl::Now() + absl::Milliseconds(500 + random_() % 1500);
  }

  static inline int connecting_ = 0;

  const std::uint32_t index_;
  std::size_t next_address_;
  std::minstd_rand random_;
  const Client& client_;
  grpc::CompletionQueue& queue_;
  std::unique_ptr<Connection> connection_;
  // Serialised, since real agents do not spend the aggregator's memory.
  std::deque<grpc::Slice> unacknowledged_;
  absl::Time due_;
  std::optional<v1::Observation> work_;
  absl::Time work_due_;
  bool connected_ = false;
  bool writing_ = false;
  Callback started_ = std::bind_front(&Agent::Started, this);
  Callback written_ = std::bind_front(&Agent::Written, this);
  Callback read_ = std::bind_front(&Agent::Read, this);
  Callback finished_ = std::bind_front(&Agent::Finished, this);
};

// Runs everything on the queue's thread, in slices, so that acknowledgements are read in between.
class Cluster {
 public:
  Cluster(std::uint32_t size, const Client& client) {
    for (std::uint32_t i = 0; i < size; ++i) agents_.emplace_back(i, client, queue_);
    std::thread([this] {
      void* tag = nullptr;
      bool ok = false;
      while (queue_.Next(&tag, &ok)) (*static_cast<Callback*>(tag))(ok);
    }).detach();
    std::thread([this] {
      while (true) {
        ForEach(agents_.size(), [now = absl::Now()](Agent& agent) { agent.Tick(now); });
        absl::SleepFor(kTick);
      }
    }).detach();
  }

  void ForEach(std::size_t count, const std::function<void(Agent&)>& visit) {
    constexpr std::size_t kSlice = 250;
    count = std::min(count, agents_.size());
    for (std::size_t first = 0; first < count; first += kSlice) {
      const auto done = std::make_shared<std::promise<void>>();
      Callback slice = [&](bool) {
        for (std::size_t i = first; i < std::min(count, first + kSlice); ++i) visit(agents_[i]);
        std::shared_ptr(done)->set_value();  // A copy, since the waiter may return first.
      };
      std::future<void> finished = done->get_future();
      grpc::Alarm alarm;
      alarm.Set(&queue_, gpr_inf_past(GPR_CLOCK_MONOTONIC), &slice);
      finished.wait();
    }
  }

 private:
  grpc::CompletionQueue queue_;
  std::deque<Agent> agents_;
};

absl::Status Play(std::uint32_t agents, const ClientOptions& options) {
  if (RaiseDescriptorLimit() < agents + 100) {
    return absl::FailedPreconditionError("the hard limit on open files is below --agents");
  }
  const absl::StatusOr<Client> client = Client::Create(options);
  if (!client.ok()) return client.status();
  Cluster cluster(agents, *client);
  for (std::string line; std::getline(std::cin, line);) {
    std::string command;
    std::string job;
    std::uint32_t ranks = 0;
    std::istringstream(line) >> command >> job >> ranks;
    if (command == "fail") {
      cluster.ForEach((ranks + kRanksPerAgent - 1) / kRanksPerAgent,
                      [&](Agent& agent) { agent.Fail(job, ranks); });
      continue;
    }
    if (command == "work") {
      v1::Observation work;
      if (std::ifstream file(job, std::ios::binary); !work.ParseFromIstream(&file))
        return absl::InvalidArgumentError(job + " holds no observation");
      cluster.ForEach(agents, [&](Agent& agent) { agent.Work(work); });
      continue;
    }
    int connected = 0;
    int busy = 0;
    cluster.ForEach(agents, [&](const Agent& agent) {
      connected += agent.connected() ? 1 : 0;
      busy += agent.busy() ? 1 : 0;
    });
    std::cout << connected << ' ' << busy << '\n' << std::flush;
  }
  std::_Exit(EXIT_SUCCESS);  // The agents vanish, as in a power cut.
}

}  // namespace
}  // namespace firstfault

int main(int argc, char** argv) {
  using namespace firstfault;
  ClientOptions options;
  std::uint32_t agents = 12'500;
  Command program("cluster_load", "Plays many agents.");
  AddClientFlags(program, &options);
  program.Flag("agents", &agents, "how many");
  program.Action([&] { return Play(agents, options); });
  return program.Run(argc, argv);
}
