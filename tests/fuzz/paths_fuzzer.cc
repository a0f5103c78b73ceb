// The fast path, fed in pieces, must give what the plain path gives for the whole.

#include <cstdlib>
#include <iostream>

#include "tests/support/decoding.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace firstfault::testing;
  // Twice, since the fast path only differs on lines that it has met before.
  const std::string once(reinterpret_cast<const char*>(data), size);
  const std::string log = once + once;
  const std::string plain = TextOf(Merged(Snapshots(log, {firstfault::Decoder::Path::kPlain})));
  const std::string fast =
      TextOf(Merged(Snapshots(log, {.next_size = [&] { return 1 + size % 509; }})));
  if (plain == fast) return 0;
  std::cerr << "plain:\n" << plain << "fast:\n" << fast;
  std::abort();
}
