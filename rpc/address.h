#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace firstfault {

inline constexpr char kDefaultGrpcAddress[] = "127.0.0.1:7717";
inline constexpr char kDefaultHttpAddress[] = "127.0.0.1:7718";

struct Address {
  // An IPv6 address has no brackets here.
  std::string host;
  int port = 0;

  std::string ToString() const;
};

// Parses "HOST:PORT" or "[IPV6]:PORT". The error names `flag`.
absl::StatusOr<Address> ParseAddress(const std::string& flag, const std::string& text);

// True for "localhost" and for loopback addresses. Other names are not looked up.
bool IsLoopback(const std::string& host);

}  // namespace firstfault
