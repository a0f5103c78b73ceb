#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "aggregator/metrics.h"
#include "rpc/address.h"

namespace firstfault {

// Accepts connections on gRPC's behalf, because gRPC stops accepting for good once it runs out of
// descriptors. This turns connections away for as long as that lasts, and leaves the descriptors
// below 1024 to the database and to the HTTP server, which can use no others.
class Listener {
 public:
  // Takes ownership of `connection`.
  using Handler = std::function<void(int listener, int connection)>;

  static absl::StatusOr<std::unique_ptr<Listener>> Bind(const Address& address, Metrics& metrics);
  ~Listener();

  // `descriptor_limit` is the process's.
  void Start(std::size_t descriptor_limit, const Handler& handler);

 private:
  explicit Listener(Metrics& metrics);
  void Accept(int listener, int lowest, const Handler& handler, const std::stop_token& stop);

  prometheus::Counter& turned_away_;
  std::vector<int> sockets_;
  std::vector<std::jthread> threads_;
};

}  // namespace firstfault
