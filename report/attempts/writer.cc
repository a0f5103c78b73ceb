#include "report/attempts/writer.h"

#include <algorithm>

namespace firstfault {

void WriterFacts::Add(const v1::Observation& observation) {
  const v1::Writer& writer = observation.writer();
  for (const std::uint32_t rank : writer.named_ranks()) {
    if (!shared() && std::ranges::find(named_ranks_, rank) == named_ranks_.end()) {
      named_ranks_.push_back(rank);
    }
  }
  named_rank_failed_ |= writer.named_rank_failed();
  one_process_ |= writer.one_process();
  for (const std::string& reader : observation.readers()) {
    several_readers_ |= !reader_.empty() && reader_ != reader;
    reader_ = reader;
  }
}

Identity WriterFacts::IdentityOf(const v1::Observation& part) const {
  const v1::Writer& writer = part.writer();
  Identity identity{.host = writer.host(), .prefix = part.stream().prefix()};
  if (writer.has_local_rank()) identity.local_rank = writer.local_rank();

  if (writer.has_rank() && !shared()) {
    identity.rank = writer.rank();
  } else if (part.has_speaker()) {
    identity.rank = part.speaker();
  } else if (named_ranks_.size() == 1 && (one_process_ || named_rank_failed_)) {
    identity.rank = named_ranks_.front();
  }

  // Two ranks with one local rank are on two hosts.
  const bool several_hosts = several_readers_ || (shared() && writer.has_local_rank());
  if (identity.host.empty() && writer.on_reader_host() && !several_hosts) {
    identity.host = reader_;
    // A pod's log, or one process's, is read where it runs. Those are told by their launch.
    identity.host_is_readers =
        part.stream().run().launch().empty() && !part.stream().log().starts_with("console on ");
  }
  if (identity.host == "localhost") identity.host.clear();
  return identity;
}

}  // namespace firstfault
