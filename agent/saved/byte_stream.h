#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "agent/read/read_buffer.h"

namespace firstfault {

// Bytes that are read once, a piece at a time. The first piece is there from the start, so several
// readers can look at it before one of them goes on. Every piece but the last is a full buffer.
class ByteStream {
 public:
  // Fills part of the room and returns how much, or 0 at the end.
  using Read = std::function<absl::StatusOr<std::size_t>(std::span<char> room)>;

  explicit ByteStream(Read read);

  // Empty only if there are no bytes at all.
  std::string_view piece() const { return piece_; }
  // Moves to the next piece. At the end, it returns false and keeps the last one.
  bool Advance();
  // Why the bytes ended early. DataLoss means that they are damaged from there on.
  const absl::Status& status() const { return status_; }

 private:
  Read read_;
  ReadBuffer buffer_;
  std::string_view piece_;
  bool ended_ = false;
  absl::Status status_;
};

}  // namespace firstfault
