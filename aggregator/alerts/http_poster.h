#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace firstfault {

struct HttpReply {
  // Zero if no answer came.
  int code = 0;
  // For the log. It never holds the URL, which may be a secret, or anything the server wrote.
  std::string description;
  absl::Duration retry_after;

  bool ok() const { return code >= 200 && code < 300; }
};

// Posts JSON to one URL, over a connection that it keeps. For one thread at a time.
class HttpPoster {
 public:
  // The error names `flag`.
  static absl::StatusOr<HttpPoster> Create(const std::string& flag, const std::string& url);

  HttpReply Post(const std::string& json);

 private:
  struct Handles;

  std::shared_ptr<Handles> handles_;
};

}  // namespace firstfault
