#include "agent/follow/file_cursor.h"

#include <algorithm>
#include <chrono>
#include <cstring>

namespace firstfault {
namespace {

// A flood in one file delays another's first assert by one turn at most. A shorter one would be
// spent on the system calls between turns.
constexpr int kReadsPerTurn = 8;
// Ends the turn sooner on text that is slow to decode.
constexpr std::chrono::microseconds kLongestTurn(500);
// NFS shows NULs where another client's write has not arrived yet. Shorter runs are binary data.
constexpr std::string_view kShortestHole("\0\0\0\0\0\0\0\0", 8);
constexpr absl::Duration kHolePatience = absl::Minutes(10);
constexpr int kMostProbes = 64;
// A progress bar's line may grow for hours. Past this, it is read again rather than saved.
constexpr std::size_t kLongestSavedLine = 1024;

}  // namespace

FileCursor::FileCursor(std::shared_ptr<const Grammar> grammar, std::string name,
                       std::unique_ptr<OpenFile> file, std::unique_ptr<Decoder> decoder,
                       absl::Time now)
    : Source(std::move(name), std::move(decoder)), grammar_(std::move(grammar)), last_growth_(now) {
  state_.set_handle(file->handle().hash);
  Attach(std::move(file));
}

FileCursor::FileCursor(std::shared_ptr<const Grammar> grammar, std::string name,
                       const v1::SegmentState& saved, absl::Time now)
    : Source(std::move(name), std::make_unique<Decoder>(grammar, saved.decoder())),
      grammar_(std::move(grammar)),
      state_(saved),
      resting_(true),
      last_growth_(now) {
  state_.clear_decoder();
  Fed(now);
}

v1::SegmentState FileCursor::Save() const {
  v1::SegmentState saved = state_;
  *saved.mutable_decoder() = decoder_->Save();
  std::string& line = *saved.mutable_decoder()->mutable_unfinished_line();
  v1::Mark& saved_mark = *saved.mutable_mark();
  if (line.size() > kLongestSavedLine && line.size() <= saved_mark.size() && !has_holes() &&
      line.ends_with(saved_mark.tail()) && !decoder_->HasUnfinishedEvidence()) {
    const std::size_t kept = saved_mark.tail().size();
    saved_mark.set_size(saved_mark.size() - line.size() + kept);
    saved_mark.set_tail(line.substr(0, kept));
    // A secret cannot be recognised once it is cut.
    grammar_->secrets.Overwrite(line, kSecretFiller);
    line.resize(kept);
    line.shrink_to_fit();
    // The file has changed since it was that short.
    saved_mark.set_modified_ns(saved_mark.modified_ns() - 1);
  }
  return saved;
}

void FileCursor::Attach(std::unique_ptr<OpenFile> file) {
  const Stamp stamp = file->stamp();
  if (state_.handle() != 0) state_.set_handle(file->handle().hash);
  at_end_ = file->IsLargeArchiveOf(mark());
  file_ = std::move(file);
  expected_.reset();
  state_.set_inode(stamp.inode);
  state_.set_born_ns(stamp.born_ns);
}

bool FileCursor::IsStillFile(OpenFile& file) const {
  const Stamp stamp = file.stamp();
  if (!IsFile(stamp)) return false;
  if (state_.handle() == 0 || IsUnchanged(stamp)) return true;
  const ServerHandle handle = file.handle();
  // Where handles change by themselves, it also takes a write that made the file no longer.
  return handle.hash == 0 || handle.hash == state_.handle() ||
         (handle.kind != ServerHandle::Kind::kLasting && stamp.size != mark().size());
}

void FileCursor::SkipBinary(const Stamp& stamp) {
  if (file_->compressed() || stamp.size < mark().size() + 2 * kSampleBytes ||
      !LooksBinary(file_->Text(mark().size(), kSampleBytes)))
    return;
  const v1::Mark whole = file_->WholeMark();
  const std::string end = file_->Text(whole.size() - kSampleBytes, kSampleBytes);
  const bool binary = LooksBinary(end) || end.find_first_not_of('\0') == std::string::npos;
  if (!binary || !file_->Holds(mark())) return;
  *state_.mutable_mark() = whole;
  state_.clear_holes();
}

void FileCursor::MarkAsBacklog() {
  backlog_end_ = file_->compressed() ? UINT64_MAX : file_->stamp().size;
}

void FileCursor::MarkAsFound(absl::Time stale_before) {
  const Stamp stamp = file_->stamp();
  state_.set_found_size(file_->compressed() ? UINT64_MAX : stamp.size);
  state_.set_found_modified_ns(stamp.modified_ns);
  state_.set_stale_before_ns(absl::ToUnixNanos(stale_before));
}

void FileCursor::Rest() {
  if (!std::exchange(resting_, true)) decoder_->ForgetHistory();
}

Decoder& FileCursor::RecalledDecoder() {
  if (file_ != nullptr && std::exchange(resting_, false) &&
      (!file_->compressed() || mark().size() <= kLargeArchiveBytes)) {
    const std::uint64_t end =
        mark().size() - std::min<std::uint64_t>(mark().size(), decoder_->unfinished_bytes());
    const std::size_t size = std::min<std::uint64_t>(end, limits::kHistoryBytes);
    std::string text = file_->Text(end - size, size);
    text.resize(text.rfind('\n') + 1);
    decoder_->RecallHistory(text);
  }
  return *decoder_;
}

void FileCursor::ForgetEvidence() {
  decoder_ = decoder_->Blank();
  state_.clear_identity();
  state_.clear_work_identity();
  state_.clear_source();
  state_.clear_holes();
}

Arrival FileCursor::ArrivalOf(const Stamp& stamp, absl::Time now) {
  Arrival arrival{.written_by = absl::FromUnixNanos(stamp.modified_ns)};
  if (mark().size() < state_.found_size()) {
    arrival.written_by = absl::FromUnixNanos(state_.found_modified_ns());
    arrival.stale_before = absl::FromUnixNanos(state_.stale_before_ns());
  }
  // A poll may come seconds after the write. The modification time is closer, if it is plausible.
  if (mark().size() >= backlog_end_) {
    const bool plausible = *arrival.written_by < now - absl::Milliseconds(50) &&
                           *arrival.written_by >= last_at_end_ - absl::Seconds(1);
    // Text further on must not seem older, or a victim would seem to have failed first.
    const absl::Time written = std::max(*arrival.written_by, std::min(last_read_at_, now));
    arrival.read_at = last_read_at_ = plausible ? written : now;
  }
  return arrival;
}

void FileCursor::RewindIfHoleFilled(absl::Time now) {
  const v1::Holes& holes = state_.holes();
  const bool filled =
      std::any_of(holes.probes().begin(), holes.probes().end(), [&](std::uint64_t at) {
        const std::string byte = file_->Text(at, 1);
        return !byte.empty() && byte[0] != '\0';
      });
  if (filled && file_->Holds(mark())) {
    *state_.mutable_mark() = holes.mark();
    decoder_ = std::make_unique<Decoder>(grammar_, holes.decoder());
    state_.set_rewinds(state_.rewinds() + 1);
    resting_ = true;
    at_end_ = false;
  } else if (absl::AbsDuration(now - absl::FromUnixNanos(holes.found_ns())) < kHolePatience) {
    return;
  }
  state_.clear_holes();
}

void FileCursor::Feed(std::string_view bytes, const Arrival& arrival, absl::Time now) {
  const auto take = [&](std::size_t size) {
    RecalledDecoder().Feed(bytes.substr(0, size), arrival);
    Extend(*state_.mutable_mark(), bytes.substr(0, size));
    bytes.remove_prefix(std::min(size, bytes.size()));
  };
  while (!file_->compressed() && state_.holes().probes_size() < kMostProbes) {
    const std::size_t hole = bytes.find(kShortestHole);
    if (hole == std::string_view::npos) break;
    take(hole);
    v1::Holes& holes = *state_.mutable_holes();
    if (holes.probes().empty()) {
      *holes.mutable_mark() = mark();
      *holes.mutable_decoder() = decoder_->Save();
    }
    holes.set_found_ns(absl::ToUnixNanos(now));
    holes.add_probes(mark().size());
    take(bytes.find_first_not_of('\0'));
    holes.add_probes(mark().size() - 1);
  }
  take(bytes.size());
}

absl::StatusOr<FileCursor::Progress> FileCursor::Read(const Stamp& stamp, ReadBuffer& buffer,
                                                      absl::Time now) {
  if (has_holes()) RewindIfHoleFilled(now);
  const bool plain = !file_->compressed();
  if (at_end_ && (!plain || IsUnchanged(stamp))) {
    last_at_end_ = now;
    return Progress::kAtEnd;
  }
  if (at_end_ && !SameBytes(mark().head(), file_->Text(0, mark().head().size())))
    return Progress::kLost;

  at_end_ = false;
  const auto turn_end = std::chrono::steady_clock::now() + kLongestTurn;
  for (int i = 0; i < kReadsPerTurn && !at_end_; ++i) {
    // Reading the last bytes again with the new ones shows any truncation up to this very moment.
    const std::size_t overlap = plain ? mark().tail().size() : 0;
    const std::span<char> room = buffer.For(mark().size() - overlap);
    std::uint64_t wanted = room.size();
    for (const std::uint64_t boundary : {state_.found_size(), backlog_end_}) {
      if (boundary > mark().size() && boundary - mark().size() < wanted - overlap) {
        wanted = boundary - mark().size() + overlap;
      }
    }
    const absl::StatusOr<std::size_t> size =
        file_->ReadAt(mark().size() - overlap, room.first(wanted));
    if (!size.ok()) {
      at_end_ = !plain;
      return size.status();
    }
    const std::string_view bytes(room.data(), *size);
    if (plain && !SameBytes(mark().tail(), bytes.substr(0, overlap))) return Progress::kLost;
    if (expected_ && !file_->Holds(*expected_)) return Progress::kLost;
    expected_.reset();
    if (bytes.size() > overlap) {
      Feed(bytes.substr(overlap), ArrivalOf(stamp, now), now);
      last_growth_ = now;
      Fed(now);
    }
    at_end_ = plain ? *size < wanted : *size == 0;
    if (std::chrono::steady_clock::now() >= turn_end) break;
  }
  state_.mutable_mark()->set_modified_ns(at_end_ && plain && stamp.size != mark().size()
                                             ? file_->stamp().modified_ns
                                             : stamp.modified_ns);
  if (at_end_) last_at_end_ = now;
  return at_end_ ? Progress::kAtEnd : Progress::kMore;
}

}  // namespace firstfault
