#pragma once

#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "aggregator/store/agents.h"

namespace firstfault {

// Absorbs heartbeats in memory, and tells what the store needs to know of them. Safe to share
// between threads, of which one collects.
class Presence {
 public:
  // One and a half heartbeats. After that, an agent's own last contact is stored.
  static constexpr absl::Duration kQuietAfter = absl::Seconds(15);

  void Heard(const AgentContact& contact, bool new_stream);

  // What is not yet stored. It is offered again until Stored() is called with it.
  PresenceUpdate Collect(absl::Time now);
  void Stored(const PresenceUpdate& update);

 private:
  struct Entry {
    AgentContact contact;
    // The store has this aggregator vouching for the agent, as of this contact.
    absl::Time vouched_at = absl::InfinitePast();
    absl::Time changed_at = absl::InfinitePast();
  };

  std::mutex mutex_;
  absl::flat_hash_map<std::string, Entry> agents_;
  bool urgent_ = false;
  absl::Time collected_at_ = absl::InfinitePast();
  absl::Time scanned_at_ = absl::InfinitePast();
  absl::Time stored_heard_since_ = absl::InfinitePast();
};

}  // namespace firstfault
