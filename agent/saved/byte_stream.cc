#include "agent/saved/byte_stream.h"

namespace firstfault {

ByteStream::ByteStream(Read read) : read_(std::move(read)) { Advance(); }

bool ByteStream::Advance() {
  const std::span<char> room = buffer_.For(0);
  std::size_t size = 0;
  while (!ended_ && size < room.size()) {
    const absl::StatusOr<std::size_t> more = read_(room.subspan(size));
    status_ = more.status();
    size += more.value_or(0);
    ended_ = more.value_or(0) == 0;
  }
  if (size > 0) piece_ = {room.data(), size};
  return size > 0;
}

}  // namespace firstfault
