#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/read/coverage_book.h"
#include "agent/read/source.h"

namespace firstfault {

// How long after a failure the other source's last lines still lead up to it. Python holds its
// stdout back until it exits.
inline constexpr absl::Duration kAftermath = absl::Minutes(1);

// One source, or a stdout and stderr pair. All text comes in through a log, which pairs its sources
// and names their observations. A subclass gets the bytes and says what their key is.
class Log {
 public:
  virtual ~Log() = default;

  std::vector<v1::Observation> TakeObservations() { return std::exchange(observations_, {}); }
  // Enters the log, and what it could not read. Returns the gaps that are new to the book.
  std::vector<v1::Gap> Cover(CoverageBook& book);
  void AddGap(const std::string& path, const std::string& reason, std::uint32_t count = 1);

  virtual const v1::LogIdentity& identity() const = 0;

 protected:
  struct Key {
    const v1::LogIdentity& identity;
    std::string source;
    // A second decoding of the same bytes supersedes the first.
    std::uint32_t rewinds = 0;
    // As Observation.other_generation_names.
    std::optional<std::string> other_generation_name;
  };

  explicit Log(std::string host) : host_(std::move(host)) {}
  const std::string& host() const { return host_; }
  virtual Key KeyOf(Source& source, std::optional<std::uint64_t> fingerprint) = 0;
  // Its `source` is not used: a file's work is one observation across all its rotations.
  virtual Key KeyOfWork(Source& source) = 0;
  virtual bool IsStderr(const Source& source) const = 0;

  // Lets each know of the other's restarts and failures. Call it when both are read to their ends.
  void Pair(Source& out, Source& err, absl::Time now);
  void ForgetFailure() { failed_at_.reset(); }
  void Emit(Source& source, Source::Changes changes);
  // Notes the world size that the decoder saw, and the limits that it met.
  void NoteLimits(const std::string& path, const Decoder& decoder);

 private:
  std::string host_;
  std::vector<v1::Observation> observations_;
  std::vector<v1::Gap> gaps_;
  std::optional<std::uint32_t> world_size_;
  std::optional<absl::Time> failed_at_;
};

}  // namespace firstfault
