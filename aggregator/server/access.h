#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "aggregator/metrics.h"
#include "rpc/address.h"

namespace firstfault {

struct AccessOptions {
  // Paths.
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string send_token_file;
  std::string read_token_file;
  bool allow_unauthenticated = false;
};

// The contents of the PEM files, or nothing without TLS.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string client_authorities;
};

enum class Right { kSend, kRead };

// Who may do what. Safe to share between threads.
class Access {
 public:
  // Refuses to open an address beyond loopback to everyone, unless the options ask for that.
  static absl::StatusOr<Access> Create(const AccessOptions& options, const Address& grpc,
                                       const Address& http, Metrics& metrics);

  // Takes the value of an Authorization header. A right that has no tokens is everyone's.
  absl::Status Check(Right right, const std::string& authorization) const;

  // Only being on this machine protects the data.
  bool relies_on_loopback() const {
    return read_tokens_.empty() && !options_.allow_unauthenticated;
  }

  const AccessOptions& options() const { return options_; }
  const TlsFiles& tls() const { return tls_; }

 private:
  Access() = default;
  absl::Status ReadFiles();

  AccessOptions options_;
  TlsFiles tls_;
  std::vector<std::string> send_tokens_;
  std::vector<std::string> read_tokens_;
  prometheus::Counter* refused_ = nullptr;
};

}  // namespace firstfault
