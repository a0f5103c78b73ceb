#include "agent/follow/followed_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/find/file_names.h"
#include "agent/follow/keys.h"
#include "agent/follow/mounts.h"

namespace firstfault {
namespace {

constexpr absl::Duration kHolePoll = absl::Milliseconds(500);
constexpr std::size_t kMostRemembered = 1000;
// Taken all at once, so they hold up the other logs.
constexpr int kLastTurns = 100;

// "x" the first time, then "x#1", "x#2". When too many texts have been seen, they are forgotten and
// a new round begins, whose names no earlier round had.
std::string Distinct(const std::string& text,
                     google::protobuf::Map<std::string, std::uint32_t>& uses) {
  static const std::string kRound = "round";
  std::uint32_t round = uses.contains(kRound) ? uses.at(kRound) : 0;
  if (uses.size() >= kMostRemembered && !uses.contains(text)) {
    uses.clear();
    uses[kRound] = ++round;
  }
  const std::uint32_t earlier = uses[text]++;
  if (round > 0) return fmt::format("{}#{}.{}", text, round, earlier);
  return earlier == 0 ? text : fmt::format("{}#{}", text, earlier);
}

std::string TextOf(std::optional<std::uint64_t> fingerprint) {
  return fingerprint ? fmt::format("{:016x}", *fingerprint) : "";
}

const std::string& GenerationIn(const v1::LogIdentity& identity) {
  return identity.stream().run().generation();
}

bool IsStderrPath(const std::string& path) {
  const std::optional<PairMember> member = AsPairMember(path);
  return member && member->is_stderr;
}

}  // namespace

FollowedLog::FollowedLog(FollowContext& context, std::string host, const v1::LogState& saved,
                         absl::Time now)
    : Log(std::move(host)), context_(context), state_(saved), last_growth_(now) {
  state_.clear_files();
  Follower::Listener& listener = *this;
  for (const v1::FileState& file : saved.files()) {
    followers_.push_back(std::make_unique<Follower>(context_, listener, file, now));
  }
}

v1::LogState FollowedLog::Save() const {
  v1::LogState saved = state_;
  for (const auto& follower : followers_) *saved.add_files() = follower->Save();
  return saved;
}

void FollowedLog::SetName(const LogName& name) {
  const v1::StreamKey& was =
      (state_.has_identity() ? state_.identity() : state_.work_identity()).stream();
  const v1::StreamKey& is = name.identity.stream();
  if ((state_.has_identity() || state_.has_work_identity()) &&
      (was.job_id() != is.job_id() ||
       was.run().scheduler_restart() != is.run().scheduler_restart())) {
    BeginGeneration();
  }
  const std::string known = state_.named().stream().log();
  *state_.mutable_named() = name.identity;
  state_.set_never_rewritten(name.never_rewritten);
  Locate(known, *state_.mutable_named());
}

void FollowedLog::Locate(const std::string& known, v1::LogIdentity& identity) const {
  identity.mutable_stream()->set_log(LogKey(name(), host(), known));
  if (OtherHostsMayWrite(name())) identity.mutable_writer()->set_on_reader_host(false);
}

void FollowedLog::RequireOwner(std::optional<uid_t> owner) {
  owner_ = owner;
  for (const auto& follower : followers_) follower->RequireOwner(owner);
}

absl::Time FollowedLog::last_write() const {
  std::int64_t latest = 0;
  for (const auto& follower : followers_) {
    if (const FileCursor* cursor = follower->current())
      latest = std::max(latest, cursor->mark().modified_ns());
  }
  return absl::FromUnixNanos(latest);
}

Follower& FollowedLog::Follow(const std::string& path, absl::Time now) {
  const auto known = std::ranges::find(followers_, path, &Follower::path);
  if (known != followers_.end()) return **known;
  v1::FileState file;
  file.set_path(path);
  Follower::Listener& listener = *this;
  return **followers_.insert(IsStderrPath(path) ? followers_.end() : followers_.begin(),
                             std::make_unique<Follower>(context_, listener, file, now));
}

v1::LogIdentity FollowedLog::NameGeneration(
    FileCursor& cursor, std::string_view prefix, std::optional<std::uint64_t> fingerprint,
    google::protobuf::Map<std::string, std::uint32_t>& uses) const {
  std::vector<std::string> paths = {cursor.name()};
  const std::optional<PairMember> member = AsPairMember(cursor.name());
  if (member && StampOf(member->partner))
    paths.insert(member->is_stderr ? paths.begin() : paths.end(), member->partner);

  std::string generation(prefix);
  if (!state_.never_rewritten()) {
    // Either file of a pair may speak first, so a pair cannot be known by its text.
    if (paths.size() == 1) generation += TextOf(fingerprint);
    generation += BirthKey(cursor, paths);
  }
  v1::LogIdentity identity = state_.named();
  // The folder may have been made again since the log was found.
  Locate(state_.named().stream().log(), identity);
  identity.mutable_stream()->mutable_run()->set_generation(Distinct(generation, uses));
  return identity;
}

bool FollowedLog::IsStderr(const Source& source) const { return IsStderrPath(source.name()); }

Log::Key FollowedLog::KeyOf(Source& source, std::optional<std::uint64_t> fingerprint) {
  auto& cursor = static_cast<FileCursor&>(source);
  v1::SegmentState& state = cursor.state();
  const std::string role = IsStderr(cursor) ? "err" : "out";
  if (!state_.has_identity() && !state.has_identity())
    *state_.mutable_identity() =
        NameGeneration(cursor, "", fingerprint, *state_.mutable_generations());
  if (!state.has_identity()) *state.mutable_identity() = state_.identity();
  if (state.source().empty() && fingerprint) {
    state.set_source(Distinct(role + TextOf(fingerprint), *state_.mutable_sources()));
    rekeyed_ = true;
  }
  Key key{state.identity(), state.source().empty() ? role : state.source(), state.rewinds()};
  const bool current = GenerationIn(state.identity()) == GenerationIn(state_.identity());
  if (state.has_work_identity() || (current && state_.has_work_identity()))
    key.other_generation_name =
        GenerationIn(state.has_work_identity() ? state.work_identity() : state_.work_identity());
  return key;
}

Log::Key FollowedLog::KeyOfWork(Source& source) {
  auto& cursor = static_cast<FileCursor&>(source);
  v1::SegmentState& state = cursor.state();
  if (!state_.has_work_identity() && !state.has_work_identity()) {
    *state_.mutable_work_identity() =
        NameGeneration(cursor, "work ", cursor.decoder().ledger().work_fingerprint(),
                       *state_.mutable_work_generations());
    rekeyed_ = true;
  }
  if (!state.has_work_identity()) *state.mutable_work_identity() = state_.work_identity();
  Key key{state.work_identity(), "", state.rewinds()};
  const bool current = GenerationIn(state.work_identity()) == GenerationIn(state_.work_identity());
  if (state.has_identity() || (current && state_.has_identity()))
    key.other_generation_name =
        GenerationIn(state.has_identity() ? state.identity() : state_.identity());
  return key;
}

void FollowedLog::Flush(FileCursor& cursor) {
  Emit(cursor, cursor.TakeWholeLines());
  advanced_ = true;
}

void FollowedLog::FlushAll() {
  for (const auto& follower : followers_) {
    for (FileCursor* cursor : follower->cursors()) Emit(*cursor, cursor->TakeAll());
  }
}

void FollowedLog::LetGo(absl::Time now) {
  bool more = true;
  for (int turn = 0; turn < kLastTurns && more; ++turn) more = Poll(now) <= now;
  if (more) Gap(state_.name(), "its job file was withdrawn before its last lines were read");
  FlushAll();
  for (const auto& follower : followers_) follower->CloseIfAtPath();
}

void FollowedLog::Rewritten(Follower& follower) {
  // Otherwise the other file of the pair has begun the generation already.
  if (follower.in_generation()) BeginGeneration();
}

void FollowedLog::BeginGeneration() {
  for (const auto& member : followers_) member->JoinNewGeneration();
  state_.clear_identity();
  state_.clear_work_identity();
  state_.clear_sources();
  ForgetFailure();
  rekeyed_ = true;
}

absl::Time FollowedLog::Poll(absl::Time now) {
  bool more = false;
  hindered_ = false;
  for (const auto& follower : followers_) more |= follower->Poll(now);
  FileCursor* out = followers_.front()->current();
  FileCursor* err = followers_.back()->current();
  if (!more && out != nullptr && err != nullptr && out != err) Pair(*out, *err, now);

  absl::Time due = more ? now : absl::InfiniteFuture();
  for (const auto& follower : followers_) {
    due = std::min(due, follower->due());
    for (FileCursor* cursor : follower->cursors()) {
      Emit(*cursor, cursor->TakeDue(now));
      due = std::min({due, cursor->Due(), cursor->has_holes() ? now + kHolePoll : due});
      if (cursor->last_growth() == now) {
        last_growth_ = now;
        advanced_ = true;
        NoteLimits(follower->path(), cursor->decoder());
      }
      // After a flood, the file's last bytes are no substitute for the lines kept from before it.
      const bool recent_failure =
          cursor->decoder().ledger().has_failure() && now - cursor->last_growth() < kAftermath;
      if (!more && !recent_failure) cursor->Rest();
    }
  }
  return due;
}

}  // namespace firstfault
