#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "agent/read/log.h"
#include "agent/read/reader.h"

namespace firstfault {

// A log whose bytes its caller reads, once and in order: a console, a saved file, a device.
//
//   FedLog log(reader, identity, {"stdout", "stderr"});
//   log.Feed(1, bytes, {.read_at = now}, now);
//   const absl::Time due = log.Collect(now);  // Or Finish, at the end.
//   sink.Observe(log.TakeObservations());
//   log.Cover(book);
class FedLog : public Log {
 public:
  // `names` has one for each source: one, or stdout's and then stderr's.
  FedLog(const Reader& reader, v1::LogIdentity identity, const std::vector<std::string>& names);

  void Feed(std::size_t source, std::string_view bytes, const Arrival& arrival, absl::Time now);
  // The source goes on in the next file of its rotation.
  void StartFile(std::size_t source, const std::string& name);

  bool has_news() const;
  // Makes observations of what is due. Returns when more is.
  absl::Time Collect(absl::Time now);
  // No more bytes will come.
  void Finish(absl::Time now);

  const v1::LogIdentity& identity() const override { return identity_; }

 private:
  Key KeyOf(Source& source, std::optional<std::uint64_t> fingerprint) override;
  Key KeyOfWork(Source& /*source*/) override { return {identity_}; }
  bool IsStderr(const Source& source) const override { return &source != sources_.front().get(); }
  void Emit(Source& source, Source::Changes changes);

  v1::LogIdentity identity_;
  std::vector<std::unique_ptr<Source>> sources_;
};

}  // namespace firstfault
