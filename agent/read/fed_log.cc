#include "agent/read/fed_log.h"

#include <algorithm>

#include "base/text.h"

namespace firstfault {

FedLog::FedLog(const Reader& reader, v1::LogIdentity identity,
               const std::vector<std::string>& names)
    : Log(reader.host), identity_(std::move(identity)) {
  sources_.reserve(names.size());
  for (const std::string& name : names)
    sources_.push_back(
        std::make_unique<Source>(name, std::make_unique<Decoder>(reader.grammar, name)));
}

void FedLog::Feed(std::size_t source, std::string_view bytes, const Arrival& arrival,
                  absl::Time now) {
  Decoder& decoder = sources_[source]->decoder();
  decoder.Feed(bytes, arrival);
  sources_[source]->Fed(now);
  // The launcher's summary is on stderr, and a restart's first assert may be on stdout. Only text
  // that is read as it is written shows their order.
  if (!arrival.read_at) return;
  for (const auto& other : sources_) other->decoder().FollowRestarts(decoder);
}

void FedLog::StartFile(std::size_t source, const std::string& name) {
  Source& last = *sources_[source];
  Emit(last, last.TakeWholeLines());
  sources_[source] = std::make_unique<Source>(name, last.decoder().HandOver(name));
}

bool FedLog::has_news() const {
  return std::ranges::any_of(sources_, [](auto& it) { return it->Due() == absl::InfinitePast(); });
}

absl::Time FedLog::Collect(absl::Time now) {
  if (sources_.size() == 2) Pair(*sources_[0], *sources_[1], now);
  absl::Time due = absl::InfiniteFuture();
  for (const auto& source : sources_) {
    Emit(*source, source->TakeDue(now));
    due = std::min(due, source->Due());
  }
  return due;
}

void FedLog::Finish(absl::Time now) {
  for (const auto& source : sources_) source->decoder().Finish();
  if (sources_.size() == 2) Pair(*sources_[0], *sources_[1], now);
  for (const auto& source : sources_) {
    // Sealing forgets which limits were reached.
    NoteLimits(source->name(), source->decoder());
    source->decoder().Seal();
    Log::Emit(*source, source->TakeWholeLines());
  }
}

Log::Key FedLog::KeyOf(Source& source, std::optional<std::uint64_t> /*fingerprint*/) {
  return {identity_, ToField(source.name())};
}

void FedLog::Emit(Source& source, Source::Changes changes) {
  NoteLimits(source.name(), source.decoder());
  Log::Emit(source, std::move(changes));
}

}  // namespace firstfault
