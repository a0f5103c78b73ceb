#include "aggregator/server/access.h"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/pem.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "rpc/credential_files.h"

namespace firstfault {
namespace {

constexpr char kScheme[] = "Bearer ";

// In constant time, so that how long a refusal takes does not spell out a token.
bool Contains(const std::vector<std::string>& tokens, const std::string& offered) {
  return std::ranges::any_of(tokens, [&](const std::string& token) {
    return token.size() == offered.size() &&
           CRYPTO_memcmp(token.data(), offered.data(), token.size()) == 0;
  });
}

absl::Status CheckFlags(const AccessOptions& options, const Address& grpc, const Address& http) {
  if (options.tls_cert.empty() != options.tls_key.empty()) {
    return absl::InvalidArgumentError("--tls-cert and --tls-key go together");
  }
  if (!options.tls_client_ca.empty() && options.tls_cert.empty()) {
    return absl::InvalidArgumentError("--tls-client-ca needs --tls-cert and --tls-key");
  }
  if (options.allow_unauthenticated) return absl::OkStatus();
  const bool both_tokens = !options.send_token_file.empty() && !options.read_token_file.empty();
  if (!IsLoopback(grpc.host) && !both_tokens && options.tls_client_ca.empty()) {
    return absl::InvalidArgumentError(
        "--listen " + grpc.ToString() +
        " is not loopback: give --send-token-file and --read-token-file, or --tls-client-ca, or "
        "--allow-unauthenticated");
  }
  if (!IsLoopback(http.host) && options.read_token_file.empty()) {
    return absl::InvalidArgumentError(
        "--http " + http.ToString() +
        " is not loopback: give --read-token-file, or --allow-unauthenticated");
  }
  return absl::OkStatus();
}

// The first object of its kind in the text, or null.
template <class T>
std::unique_ptr<T, void (*)(T*)> ParsePem(const std::string& text,
                                          T* (*read)(BIO*, T**, pem_password_cb*, void*),
                                          void (*release)(T*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  // OpenSSL would ask the terminal for the passphrase of an encrypted key.
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  return {read(input.get(), nullptr, no_passphrase, nullptr), release};
}

// With files that are of no use, gRPC would start all the same, and refuse everyone.
absl::Status CheckTls(const TlsFiles& tls) {
  if (tls.certificate.empty()) return absl::OkStatus();
  const auto certificate = ParsePem(tls.certificate, PEM_read_bio_X509, X509_free);
  const auto key = ParsePem(tls.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!certificate || !key || X509_check_private_key(certificate.get(), key.get()) != 1) {
    return absl::FailedPreconditionError(
        "--tls-cert and --tls-key are not a certificate and its key, unencrypted");
  }
  if (!tls.client_authorities.empty() &&
      !ParsePem(tls.client_authorities, PEM_read_bio_X509, X509_free)) {
    return absl::FailedPreconditionError("--tls-client-ca holds no valid certificate");
  }
  return absl::OkStatus();
}

template <class T>
absl::Status Assign(absl::StatusOr<T> read, T& target) {
  if (!read.ok()) return read.status();
  target = *std::move(read);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Access> Access::Create(const AccessOptions& options, const Address& grpc,
                                      const Address& http, Metrics& metrics) {
  Access access;
  access.options_ = options;
  absl::Status status = CheckFlags(options, grpc, http);
  if (status.ok()) status = access.ReadFiles();
  if (status.ok()) status = CheckTls(access.tls_);
  if (!status.ok()) return status;
  access.refused_ = &metrics.Counter("refused_requests_total", "Requests without a valid token.");
  return access;
}

absl::Status Access::ReadFiles() {
  absl::Status status = Assign(ReadPemFile("--tls-cert", options_.tls_cert), tls_.certificate);
  status.Update(Assign(ReadPemFile("--tls-key", options_.tls_key), tls_.key));
  status.Update(
      Assign(ReadPemFile("--tls-client-ca", options_.tls_client_ca), tls_.client_authorities));
  status.Update(Assign(ReadTokenFile("--send-token-file", options_.send_token_file), send_tokens_));
  status.Update(Assign(ReadTokenFile("--read-token-file", options_.read_token_file), read_tokens_));
  return status;
}

absl::Status Access::Check(Right right, const std::string& authorization) const {
  const bool sending = right == Right::kSend;
  const std::vector<std::string>& tokens = sending ? send_tokens_ : read_tokens_;
  if (tokens.empty()) return absl::OkStatus();
  if (absl::StartsWithIgnoreCase(authorization, kScheme) &&
      Contains(tokens, authorization.substr(sizeof kScheme - 1))) {
    return absl::OkStatus();
  }
  refused_->Increment();
  const char* purpose = sending ? "sending" : "reading";
  return absl::UnauthenticatedError(authorization.empty()
                                        ? fmt::format("{} needs a bearer token", purpose)
                                        : fmt::format("the token is not valid for {}", purpose));
}

}  // namespace firstfault
