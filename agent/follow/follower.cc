#include "agent/follow/follower.h"

#include <algorithm>
#include <cstring>

#include "agent/find/file_names.h"

namespace firstfault {
namespace {

constexpr std::size_t kMostRetired = 64;
// An open descriptor keeps a deleted file's space in use.
constexpr absl::Duration kDeletedPatience = absl::Seconds(30);
// Longer than it takes for the file's text to go stale, in case it is found again under a new name.
constexpr absl::Duration kRetiredPatience = absl::Minutes(65);
// A write sets the modification time just before it adds its bytes.
constexpr absl::Duration kRewritePatience = absl::Milliseconds(300);

// Of a file that copytruncate could empty.
std::optional<v1::Mark> LiveMark(OpenFile* file) {
  return file != nullptr && !file->compressed() ? std::optional(file->WholeMark()) : std::nullopt;
}

// Less than a line, which is likely to be there again after copytruncate.
bool IsVague(const v1::Mark& mark) {
  return mark.size() == mark.head().size() && mark.head().find('\n') == std::string::npos;
}

}  // namespace

Follower::Follower(FollowContext& context, Listener& listener, const v1::FileState& saved,
                   absl::Time now)
    : context_(context),
      listener_(listener),
      rotations_(
          context.folders, [this](const std::string& file) { return Open(file); }, saved),
      found_at_(saved.found_ns() == 0 ? now : absl::FromUnixNanos(saved.found_ns())),
      in_generation_(saved.in_generation()),
      newly_found_(saved.found_ns() == 0),
      may_be_binary_(!SurelyLog(BaseName(saved.path()))) {
  if (saved.has_current())
    current_ = std::make_unique<FileCursor>(context_.grammar, path(), saved.current(), now);
  for (const v1::SegmentState& cursor : saved.retired()) {
    rotations_.retired.push_back(
        std::make_unique<FileCursor>(context_.grammar, path(), cursor, now));
  }
}

v1::FileState Follower::Save() const {
  v1::FileState saved;
  saved.set_path(path());
  if (current_) *saved.mutable_current() = current_->Save();
  for (const auto& cursor : rotations_.retired) *saved.add_retired() = cursor->Save();
  saved.mutable_finished()->Assign(rotations_.finished.begin(), rotations_.finished.end());
  saved.set_in_generation(in_generation_);
  if (!newly_found_) saved.set_found_ns(absl::ToUnixNanos(found_at_));
  return saved;
}

std::vector<FileCursor*> Follower::cursors() const {
  std::vector<FileCursor*> all;
  all.reserve(rotations_.retired.size() + 1);
  for (const auto& cursor : rotations_.retired) all.push_back(cursor.get());
  if (current_) all.push_back(current_.get());
  return all;
}

std::unique_ptr<OpenFile> Follower::Open(const std::string& path) {
  absl::StatusOr<std::unique_ptr<OpenFile>> file = OpenFile::Open(path, owner_);
  if (file.ok()) {
    const Stamp stamp = (*file)->stamp();
    const bool own =
        std::ranges::any_of(cursors(), [&](auto* it) { return it && it->IsFile(stamp); });
    if (own || !context_.is_anothers(this->path(), path, stamp)) return *std::move(file);
  } else if (!absl::IsNotFound(file.status())) {
    listener_.Gap(path, "cannot be opened: " + std::string(file.status().message()));
  }
  // So that it is tried again, though nothing about the files changes.
  layout_.clear();
  return nullptr;
}

bool Follower::Claim(const std::string& path) {
  absl::StatusOr<std::unique_ptr<OpenFile>> opened = OpenFile::Open(path, owner_);
  if (!opened.ok()) return false;
  OpenFile& file = **opened;
  for (FileCursor* cursor : cursors()) {
    if (cursor == nullptr || !cursor->IsStillFile(file) || !file.Holds(cursor->mark())) continue;
    // A rotation is found in its turn, after those that came before it.
    if (cursor->file() == nullptr && RotatedFrom(path) != this->path()) {
      cursor->Attach(*std::move(opened));
      if (catching_up_) cursor->MarkAsBacklog();
    }
    return true;
  }
  return std::ranges::any_of(finished(), [&, stamp = file.stamp()](const v1::Mark& mark) {
    return mark.size() > 0 && mark.modified_ns() == stamp.modified_ns && file.HoldsExactly(mark);
  });
}

FileCursor::Progress Follower::Read(FileCursor& cursor, const Stamp& stamp, absl::Time now) {
  if (may_be_binary_) cursor.SkipBinary(stamp);
  const std::uint64_t before = cursor.mark().size();
  const absl::StatusOr<FileCursor::Progress> progress = cursor.Read(stamp, context_.buffer, now);
  if (cursor.mark().size() != before && &cursor == current_.get()) in_generation_ = true;
  if (before == 0 && cursor.mark().head().starts_with("\xFF\xFE")) {
    listener_.Gap(path(), "it is UTF-16, which only `firstfault decode` reads");
  }
  if (progress.ok()) return *progress;
  listener_.Gap(cursor.file()->path(),
                "cannot be read: " + std::string(progress.status().message()));
  return FileCursor::Progress::kAtEnd;
}

bool Follower::Poll(absl::Time now) {
  const bool more_retired = PollRetired(now);
  const std::optional<Stamp> at_path = StampOf(path());
  // A server's error, or a folder's mode, says nothing about the file.
  if (!at_path && errno != ENOENT && errno != ENOTDIR && errno != ESTALE) {
    listener_.Gap(path(), std::string("cannot be reached: ") + std::strerror(errno));
    is_at_path_ = false;
    return more_retired;
  }
  const auto is_at_path = [&] { return current_ && at_path && current_->IsFile(*at_path); };

  // Reopening looks at the rotations first.
  if (is_at_path() && IsVague(current_->known()) && !current_->has_holes() &&
      !current_->IsUnchanged(*at_path)) {
    current_->Detach();
  }
  if (current_ && current_->file() == nullptr) {
    const bool idle = !catching_up_ && is_at_path() && current_->IsUnchanged(*at_path);
    if (!idle) Reopen(at_path, now);
    if (current_ && current_->file() == nullptr) return more_retired;
  }
  if (current_) {
    const Stamp stamp = is_at_path() ? *at_path : current_->file()->stamp();
    const FileCursor::Progress progress =
        RewrittenAlike(stamp, now) ? FileCursor::Progress::kLost : Read(*current_, stamp, now);
    if (progress == FileCursor::Progress::kLost) Lose(false, now);
    if (progress != FileCursor::Progress::kAtEnd) return true;
  }
  if (!is_at_path() && Advance(at_path, now)) return true;
  if (is_at_path() && std::exchange(look_for_strays_, false)) AdoptStrays(now);
  catching_up_ = newly_found_ = false;
  is_at_path_ = current_ ? is_at_path() : !layout_.empty();
  return more_retired || std::ranges::any_of(rotations_.retired, [](auto& cursor) {
           return cursor->mark().size() == 0;
         });
}

bool Follower::PollRetired(absl::Time now) {
  bool more = false;
  for (std::unique_ptr<FileCursor>& cursor : rotations_.retired) {
    if (cursor->file() == nullptr && !FindRenamed(*cursor, now)) rotations_.Reopen(*cursor, now);
    if (cursor->file() != nullptr) {
      const Stamp stamp = cursor->file()->stamp();
      const FileCursor::Progress progress = Read(*cursor, stamp, now);
      const bool deleted = stamp.links == 0;
      const bool may_grow =
          !cursor->file()->compressed() && cursor->mark().size() > 0 &&
          now - cursor->last_growth() < (deleted ? kDeletedPatience : kRetiredPatience);
      more |= progress == FileCursor::Progress::kMore;
      if (progress == FileCursor::Progress::kMore ||
          (progress == FileCursor::Progress::kAtEnd && may_grow))
        continue;
    }
    Finish(std::move(cursor));
  }
  std::erase(rotations_.retired, nullptr);
  if (rotations_.retired.size() > kMostRetired && !more) {
    Finish(std::move(rotations_.retired.front()));
    rotations_.retired.erase(rotations_.retired.begin());
  }
  return more;
}

// A rerun that truncates the file and prints the very same bytes, all between two polls, leaves
// only this trace: a write that did not make the file longer.
bool Follower::RewrittenAlike(const Stamp& stamp, absl::Time now) {
  const bool heard = std::exchange(heard_write_, false);
  // The same bytes may be back by the time that they are read.
  if (heard && stamp.size < current_->mark().size() && !current_->file()->compressed()) return true;
  if (stamp.size != current_->mark().size() || current_->has_holes()) {
    rewrite_confirmed_at_ = absl::InfiniteFuture();
  } else if (heard && !current_->IsUnchanged(stamp) && current_->decoder().ledger().has_failure()) {
    rewrite_confirmed_at_ = std::min(rewrite_confirmed_at_, now + kRewritePatience);
  }
  return now >= rewrite_confirmed_at_;
}

bool Follower::FindRenamed(FileCursor& cursor, absl::Time now) {
  const auto renamed = context_.folders.FindBeside(path(), cursor.state().inode(), now);
  return renamed && renamed != path() && Claim(*renamed) && cursor.file() != nullptr;
}

void Follower::Reopen(const std::optional<Stamp>& at_path, absl::Time now) {
  if (!(at_path && current_->IsFile(*at_path)) && FindRenamed(*current_, now)) return;
  std::unique_ptr<OpenFile> live = at_path ? Open(path()) : nullptr;
  // Unreadable for now.
  if (at_path && !live) return;
  const std::optional<v1::Mark> held = LiveMark(IsVague(current_->mark()) ? live.get() : nullptr);
  // Rotations come first, since after copytruncate the path may hold the same banner again.
  Files unread = rotations_.Unread(current_.get(), now);
  if (!MoveToRotation(unread)) {
    // Some file systems number their inodes anew at each mount.
    const bool same =
        live && (current_->IsStillFile(*live) || current_->IsUnchanged(live->stamp()));
    if (!same || !live->Holds(current_->mark())) return Lose(true, now);
    current_->Attach(std::move(live));
    current_->Expect(held);
  }
  if (catching_up_) current_->MarkAsBacklog();
}

// Goes on in the rotation that holds what was read, if there is one.
bool Follower::MoveToRotation(Files& unread) {
  const v1::Mark& mark = current_->mark();
  auto file = std::ranges::find_if(unread, [&](auto& it) { return IsSurely(*it, *current_); });
  if (file == unread.end())
    file = std::ranges::find_if(unread, [&](auto& it) { return it->Holds(mark); });
  if (file == unread.end()) return false;
  current_->Attach(std::move(*file));
  return true;
}

// The current cursor's bytes are no longer where they were.
void Follower::Lose(bool while_away, absl::Time now) {
  rewrite_confirmed_at_ = absl::InfiniteFuture();
  layout_.clear();
  std::unique_ptr<OpenFile> live = Open(path());
  const std::optional<v1::Mark> held = LiveMark(live.get());
  Files unread = rotations_.Unread(current_.get(), now);
  if (MoveToRotation(unread)) return;
  if (unread.empty()) {
    if (while_away) {
      listener_.Gap(path(),
                    "it was replaced or deleted while it was not being read, so its last lines may "
                    "be missing");
    }
    Finish(std::move(current_));
    return listener_.Rewritten(*this);
  }

  // Either copytruncate's copy lacks the last lines that we read, or our file has been rotated
  // away.
  OpenFile& oldest = *unread.front();
  if (StartsAlike(oldest, current_->mark()) && oldest.Text(current_->mark().size(), 1).empty() &&
      !oldest.compressed()) {
    rotations_.finished.push_back(oldest.WholeMark());
    unread.erase(unread.begin());
  } else {
    listener_.Gap(path(), "it was rotated away before its last lines could be read");
  }
  std::unique_ptr<OpenFile> next = std::move(unread.empty() ? live : unread.front());
  current_->Detach();
  next ? Start(std::move(next), now) : Finish(std::move(current_));
  if (current_ && unread.empty()) current_->Expect(held);
}

// With nothing left in the current cursor, starts on the next file. Returns whether there is one.
bool Follower::Advance(const std::optional<Stamp>& at_path, absl::Time now) {
  std::vector<Stamp> layout = {at_path.value_or(Stamp())};
  for (const std::string& file : rotations_.List(now))
    layout.push_back(StampOf(file).value_or(Stamp()));
  const bool abandoned = current_ && current_->file()->stamp().links == 0 &&
                         now - current_->last_growth() > kDeletedPatience;
  if (std::exchange(layout_, layout) == layout && !abandoned) return false;

  // Opened before the listing, so that no rotation can slip in between the two.
  std::unique_ptr<OpenFile> next = at_path ? Open(path()) : nullptr;
  std::optional<v1::Mark> held = LiveMark(next.get());
  Files unread = rotations_.Unread(current_.get(), now);
  bool rotated = false;
  if (current_) {
    const auto own = std::ranges::find_if(unread, [&](auto& file) {
      return current_->IsFile(file->stamp()) ||
             (current_->file()->stamp().links == 0 && file->Holds(current_->mark()));
    });
    rotated =
        own != unread.end() || !unread.empty() || RotatedFrom(current_->file()->path()) == path();
    if (own != unread.end()) unread.erase(unread.begin(), own + 1);
  }
  if (!unread.empty()) {
    next = std::move(unread.front());
    held.reset();
  }
  // Until the new file has text, the writer may not have moved to it.
  if (next && (held ? held->size() == 0 : IsEmpty(*next))) next.reset();
  if (!next && !abandoned) return false;

  if (current_ && !rotated) {
    current_->decoder().Finish();
    listener_.Flush(*current_);
    rotations_.retired.push_back(std::move(current_));
    listener_.Rewritten(*this);
  }
  next ? Start(std::move(next), now) : Finish(std::move(current_));
  if (current_) current_->Expect(held);
  layout_.clear();
  return current_ != nullptr;
}

void Follower::Start(std::unique_ptr<OpenFile> file, absl::Time now) {
  if (current_) {
    // It may have been reported already, and must not count again in the next file.
    current_->RecalledDecoder().EndWholeAssertLine();
    listener_.Flush(*current_);
  }
  std::unique_ptr<Decoder> decoder =
      current_ ? current_->RecalledDecoder().HandOver(file->path())
               : std::make_unique<Decoder>(context_.grammar, file->path());
  if (current_ && current_->file() != nullptr) rotations_.retired.push_back(std::move(current_));
  const absl::Time modified = absl::FromUnixNanos(file->stamp().modified_ns);
  current_ = std::make_unique<FileCursor>(context_.grammar, path(), std::move(file),
                                          std::move(decoder), now);
  if (newly_found_) current_->MarkAsFound(found_at_ - context_.stale_after);
  // A file that has just appeared is being read as it is written.
  const absl::Time born = absl::FromUnixNanos(current_->state().born_ns());
  const bool fresh = now - (born == absl::UnixEpoch() ? modified : born) < absl::Seconds(2);
  if (catching_up_ && !fresh) current_->MarkAsBacklog();
}

void Follower::AdoptStrays(absl::Time now) {
  for (std::unique_ptr<OpenFile>& file : rotations_.Strays(*current_, now)) {
    auto decoder = std::make_unique<Decoder>(context_.grammar, file->path());
    decoder->RecordNoWork();
    rotations_.retired.push_back(std::make_unique<FileCursor>(
        context_.grammar, path(), std::move(file), std::move(decoder), now));
    rotations_.retired.back()->MarkAsFound(now - context_.stale_after);
  }
}

void Follower::Finish(std::unique_ptr<FileCursor> cursor) {
  if (!cursor) return;
  cursor->decoder().Finish();
  listener_.Flush(*cursor);
  if (rotations_.finished.size() >= Rotations::kMostFinished)
    rotations_.finished.erase(rotations_.finished.begin());
  rotations_.finished.push_back(cursor->mark());
}

void Follower::JoinNewGeneration() {
  in_generation_ = false;
  if (!current_) return;
  listener_.Flush(*current_);
  current_->ForgetEvidence();
}

void Follower::CloseIfAtPath() {
  if (!current_ || current_->file() == nullptr || current_->has_holes()) return;
  if (current_->IsFile(StampOf(path()).value_or(Stamp()))) current_->Detach();
}

}  // namespace firstfault
