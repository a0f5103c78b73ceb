#include "decoder/fold/ledger.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "base/text.h"
#include "model/limits.h"
#include "model/values.h"

namespace firstfault {
namespace {

constexpr char kOverflowStream[] = "writers past the limit";
constexpr std::size_t kFingerprintBytes = 4096;
constexpr std::size_t kFirstLineBytes = 64;
// What a site costs besides its text.
constexpr std::size_t kSiteOverhead = 600;

}  // namespace

Ledger::When Ledger::WhenIs(const Origin& origin) const {
  if (const auto printed = origin.printed()) return When::Of(*printed);
  // The modification time is the better clock, since a reader may have been away.
  const Arrival& arrival = cursor_.arrival;
  return {absl::ToUnixSeconds(
      arrival.written_by.value_or(arrival.read_at.value_or(absl::UnixEpoch())))};
}

// Not of the line itself, which may first be seen unfinished.
void Ledger::TakeFingerprint(std::string_view prefix, std::string_view what) {
  if (fingerprint_) return;
  const std::string text =
      fmt::format("{} {} {} {}", cursor_.start, prefix, what,
                  history_.Tail(std::min<std::uint64_t>(cursor_.start, kFingerprintBytes)));
  fingerprint_ = XXH3_64bits(text.data(), text.size());
}

v1::Sighting Ledger::Sight(const Origin& origin, std::string_view what) {
  if (!fingerprint_) TakeFingerprint(origin.StreamKey(), what);
  v1::Sighting seen;
  Locate(origin, seen);
  return seen;
}

void Ledger::Locate(const Origin& origin, v1::Sighting& seen) const {
  const Arrival& arrival = cursor_.arrival;
  seen.Clear();
  seen.set_path(cursor_.path);
  seen.set_line(SaturatingSum(cursor_.line, 0));
  const std::optional<Origin::Printed> printed = origin.printed();
  if (printed) *seen.mutable_printed_at() = ToTimestamp(printed->time);
  if (printed && printed->zone_unknown) seen.set_zone_unknown(true);
  if (arrival.read_at) {
    *seen.mutable_read_at() = ToTimestamp(*arrival.read_at);
  } else if (arrival.written_by) {
    *seen.mutable_written_by() = ToTimestamp(*arrival.written_by);
  }
  const auto old = [&](std::optional<absl::Time> time) {
    return time && *time < arrival.stale_before;
  };
  if (old(arrival.written_by) || (printed && !printed->zone_unknown && old(printed->time)))
    seen.set_stale(true);
}

void Ledger::NoteFirstLine(std::string_view line) {
  line = line.substr(0, kFirstLineBytes);
  if (!work_fingerprint_) work_fingerprint_ = XXH3_64bits(line.data(), line.size());
}

v1::Work& Ledger::ChangeWork() {
  work_progress_ = earlier_bytes_ + cursor_.end;
  work_changed_ = records_work_;
  if (records_work_) change_ = std::max(change_, Change::kWork);
  return work_;
}

// vLLM labels only what Python prints, but a Ray actor of the same name labels everything.
std::string Ledger::KeyOf(const Origin& origin, bool from_device) const {
  std::string key = origin.Key(Layer::kNone);
  if (!from_device && !origin.label(Layer::kEngine).empty() && !streams_.contains(key))
    key = origin.StreamKey();
  const bool full = streams_.size() >= limits::kStreamsPerLog && !streams_.contains(key);
  if (full) key = kOverflowStream;
  return key;
}

Ledger::Stream& Ledger::StreamOf(const Origin& origin, bool from_device) {
  const bool same_writer = last_writer_.Repeats(origin);
  if (same_writer && last_stream_ != nullptr && !from_device) return *last_stream_;
  const auto [entry, added] = streams_.try_emplace(KeyOf(origin, from_device));
  Stream& stream = entry->second;
  last_stream_ = from_device ? nullptr : &stream;
  if (!added) return stream;
  stream.prefix = entry->first;
  if (stream.prefix == kOverflowStream) return stream;
  if (origin.rank()) stream.writer.set_rank(*origin.rank());
  if (origin.local_rank()) stream.writer.set_local_rank(*origin.local_rank());
  if (!origin.host().empty()) stream.writer.set_host(ToField(origin.host()));
  // Only torchrun and code inside the process label lines without gathering them from other hosts.
  stream.writer.set_on_reader_host(origin.LauncherKey().empty());
  return stream;
}

Ledger::Part& Ledger::PartOf(Stream& stream, std::optional<std::uint32_t> rank) {
  if (stream.parts.size() >= limits::kStreamsPerLog && !stream.parts.contains(rank)) rank.reset();
  Part& part = stream.parts[rank];
  part.stream = &stream;
  if (rank) part.observation.set_speaker(*rank);
  return part;
}

Ledger::Stream* Ledger::FindStream(const Origin& origin, bool from_device) {
  const auto stream = streams_.find(KeyOf(origin, from_device));
  return stream == streams_.end() ? nullptr : &stream->second;
}

Ledger::Part* Ledger::FindPart(const Origin& origin, bool from_device) {
  Stream* stream = FindStream(origin, from_device);
  if (stream == nullptr) return nullptr;
  const auto part = stream->parts.find(origin.speaker);
  return part == stream->parts.end() ? nullptr : &part->second;
}

void Ledger::NameRank(Stream& stream, std::uint32_t rank, bool failed) {
  v1::Writer& writer = stream.writer;
  const auto& named = writer.named_ranks();
  const bool new_rank =
      named.size() < 2 && std::find(named.begin(), named.end(), rank) == named.end();
  if (!new_rank && (!failed || writer.named_rank_failed())) return;
  if (new_rank) writer.add_named_ranks(rank);
  if (failed) writer.set_named_rank_failed(true);
  for (auto& [speaker, part] : stream.parts) {
    TakeFingerprint(stream.prefix, "rank");
    Touch(part, Change::kNews);
  }
}

void Ledger::Restart(std::uint32_t restarts, v1::Work next) {
  if (sealed_.empty()) sealed_.reserve(changed_.size());
  for (Part* part : std::exchange(changed_, {}))
    Stamp(*part->stream, sealed_.emplace_back(std::move(part->observation)));
  TakeWork(sealed_);
  change_ = sealed_.empty() ? Change::kNone : Change::kNews;
  work_ = std::move(next);
  if (work_.opening() != v1::Work::OPENING_UNSPECIFIED) ChangeWork();
  streams_.clear();
  last_stream_ = nullptr;
  last_failure_ = {};
  failed_ = false;
  opening_rank_.reset();
  site_bytes_ = 0;
  thread_budget_ = limits::kThreadWordsPerLog;
  restarts_ = restarts;
  ++epoch_;
}

void Ledger::NoteFailure(Part& part, When when) {
  const bool named = part.observation.has_speaker() && opening_rank_ == part.observation.speaker();
  if (!std::exchange(part.stream->failed, true) || named) part.observation.set_opens_failure(true);
  if (when.seconds != 0) part.stream->last_failure = last_failure_ = when;
  failed_ = true;
}

void Ledger::OpenWith(std::uint32_t rank) {
  if (opening_rank_) return;
  opening_rank_ = rank;
  ForEachPart([&](Part& part) {
    if (part.observation.has_speaker() && part.observation.speaker() == rank)
      part.observation.set_opens_failure(true);
  });
}

Ledger::Site& Ledger::Track(Part& part, v1::Finding& finding, bool warning) {
  const std::size_t bytes =
      finding.ByteSizeLong() + kSiteOverhead + limits::kLaterMessages * finding.message().size();
  part.site_bytes += bytes;
  site_bytes_ += bytes;
  return *part.sites.emplace_back(std::make_unique<Site>(Site{&part, &finding, warning}));
}

void Ledger::NoteLastLines(const Origin& origin) {
  const std::vector<std::string> lines = history_.Context(grammar_, origin, "");
  if (lines.empty()) return;
  Part& part = PartOf(StreamOf(origin, false), std::nullopt);
  if (!part.observation.asserts().empty() ||
      std::ranges::equal(lines, part.observation.last_lines())) {
    return;
  }
  part.observation.mutable_last_lines()->Assign(lines.begin(), lines.end());
  Touch(part, Change::kNews);
}

}  // namespace firstfault
