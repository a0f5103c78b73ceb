#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "firstfault/v1/model.pb.h"
#include "report/words/wording.h"

namespace firstfault {

// All that a stream's observations say about its writer. The one place that gives evidence a rank
// or a host, and it never guesses. The observations must outlive it.
class WriterFacts {
 public:
  void Add(const v1::Observation& observation);

  // Who printed the evidence in `part`.
  Identity IdentityOf(const v1::Observation& part) const;

  bool shared() const { return named_ranks_.size() > 1; }
  bool one_process() const { return one_process_; }

 private:
  absl::InlinedVector<std::uint32_t, 2> named_ranks_;
  bool named_rank_failed_ = false;
  bool one_process_ = false;
  std::string_view reader_;
  bool several_readers_ = false;
};

// Takes a Finding, a HostError or an Alert.
template <class Message>
void SetIdentity(const Identity& identity, Message& message) {
  if (identity.rank) message.set_rank(*identity.rank);
  if (identity.local_rank) message.set_local_rank(*identity.local_rank);
  if (!identity.host.empty()) message.set_host(identity.host);
  if constexpr (requires { message.process(); }) {
    if (!identity.prefix.empty()) message.set_process(identity.prefix);
  }
}

}  // namespace firstfault
