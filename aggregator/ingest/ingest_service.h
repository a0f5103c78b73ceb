#pragma once

#include <memory>

namespace grpc {
class ServerBuilder;
}

namespace firstfault {

class Access;
class Committer;
class Metrics;

// Serves every agent's stream from a few threads.
class IngestService {
 public:
  // Registers with `builder`. The other arguments must outlive this.
  IngestService(grpc::ServerBuilder& builder, Committer& committer, const Access& access,
                Metrics& metrics);
  ~IngestService();

  // Once the server is built.
  void Start();

  // Once the committer has stopped and the server is shut down.
  void Stop();

 private:
  struct Shared;
  class Stream;

  std::unique_ptr<Shared> shared_;
};

}  // namespace firstfault
