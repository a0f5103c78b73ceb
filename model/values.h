#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <limits>
#include <vector>

#include "absl/time/time.h"
#include "firstfault/v1/model.pb.h"

// The model's kinds, counts and times, for every folder that reads or writes them.
namespace firstfault {

// The process itself failed, as opposed to being a victim.
inline bool IsFailure(v1::ErrorKind kind) {
  return kind == v1::DEVICE_ASSERT || kind == v1::GPU_FAULT;
}

inline std::uint32_t SaturatingSum(std::uint64_t a, std::uint64_t b) {
  return std::min<std::uint64_t>(a + b, std::numeric_limits<std::uint32_t>::max());
}

inline absl::Time ToTime(const google::protobuf::Timestamp& timestamp) {
  return absl::FromUnixSeconds(timestamp.seconds()) + absl::Nanoseconds(timestamp.nanos());
}

inline google::protobuf::Timestamp ToTimestamp(absl::Time time) {
  google::protobuf::Timestamp timestamp;
  timestamp.set_seconds(absl::ToUnixSeconds(time));
  timestamp.set_nanos(static_cast<int>(
      absl::ToInt64Nanoseconds(time - absl::FromUnixSeconds(timestamp.seconds()))));
  return timestamp;
}

// Appends. Moving a message costs far more than moving the vector that holds it.
template <class Message>
void MoveAll(std::vector<Message> from, std::vector<Message>& into) {
  if (into.empty()) return into.swap(from);
  std::ranges::move(from, std::back_inserter(into));
}

}  // namespace firstfault
