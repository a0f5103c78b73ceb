#include "agent/follow/watcher.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "absl/time/clock.h"
#include "agent/find/file_names.h"
#include "agent/follow/file_server.h"
#include "agent/follow/mounts.h"
#include "base/clock.h"
#include "model/values.h"

namespace firstfault {
namespace {

constexpr absl::Duration kShortestPoll = absl::Milliseconds(100);
constexpr absl::Duration kCoverageInterval = absl::Milliseconds(250);
constexpr absl::Duration kCloseAfter = absl::Hours(1);
// Then the rest of a slow server's logs wait for the next step, and other logs go first.
constexpr absl::Duration kServerShareOfStep = absl::Milliseconds(100);
constexpr absl::Duration kRetrySilentServer = absl::Seconds(1);
// A gap stays for good, so a moment's delay is none.
constexpr absl::Duration kSilenceIsAGap = absl::Seconds(5);
constexpr absl::Duration kFallbackInterval = absl::Seconds(10);

}  // namespace

Watcher::Watcher(WatcherOptions options, Reader reader)
    : options_(std::move(options)),
      reader_(std::move(reader)),
      context_{reader_.grammar, options_.stale_after, std::bind_front(&Watcher::IsAnothers, this)},
      notifier_(options_.use_inotify) {}

void Watcher::Load(Entry& entry, const v1::LogState& saved, absl::Time now) {
  auto log = std::make_unique<FollowedLog>(context_, reader_.host, saved, now);
  if (entry.log) {
    for (const auto& follower : entry.log->followers()) files_.erase(follower->path());
  }
  entry.log = std::move(log);
  for (const auto& follower : entry.log->followers())
    files_[follower->path()] = {&entry, follower.get()};
  NoteFiles(entry);
}

void Watcher::Restore(const v1::Checkpoint& saved, absl::Time now) {
  for (const v1::LogState& log : saved.logs()) {
    Entry& entry = logs_[log.name()];
    Load(entry, log, now);
    Schedule(entry, now);
  }
  for (const v1::JobCoverage& coverage : saved.coverage()) coverage_.Restore(coverage);
}

void Watcher::Save(v1::Checkpoint& state) {
  for (const auto& [name, entry] : logs_) *state.add_logs() = entry.log->Save();
  for (v1::JobCoverage& coverage : coverage_.All()) *state.add_coverage() = std::move(coverage);
  state.mutable_outbox()->Add(observations_.begin(), observations_.end());
  advanced_ = false;
  rekeyed_.clear();
}

void Watcher::SaveNewKeys(v1::Checkpoint& changes) {
  std::set<std::string> jobs;
  for (const std::string& name : std::exchange(rekeyed_, {})) {
    const auto entry = logs_.find(name);
    if (entry == logs_.end()) continue;
    *changes.add_logs() = entry->second.log->Save();
    jobs.insert(entry->second.log->job());
  }
  // A gap that lies before the saved position would not be found again.
  for (const std::string& job : jobs) {
    if (const v1::JobCoverage* coverage = coverage_.WithoutLogs(job))
      *changes.add_coverage() = *coverage;
  }
  changes.mutable_outbox()->Add(observations_.begin(), observations_.end());
}

std::vector<Watcher::Watched> Watcher::Logs() const {
  std::vector<Watched> all;
  for (const auto& [name, entry] : logs_) {
    // A log that cannot be read must not be taken for one whose job is silent.
    if (entry.paused || entry.unsure || entry.stuck || entry.log->hindered()) continue;
    Watched& log = all.emplace_back(Watched{entry.log->identity(), {}, entry.log->last_write()});
    for (const auto& follower : entry.log->followers()) log.paths.push_back(follower->path());
  }
  return all;
}

void Watcher::Schedule(Entry& entry, absl::Time due) {
  if (due >= entry.due) return;
  queue_.erase({entry.due, &entry});
  entry.due = due;
  queue_.emplace(due, &entry);
}

void Watcher::KeepFallback(Entry& entry, absl::Time now) {
  if (!ServerOf(entry.log->name())) return;
  entry.fallback = std::make_unique<v1::LogState>(entry.log->Save());
  entry.fallback_at = now;
}

void Watcher::NoteSilence(const v1::LogIdentity& identity, const std::string& path,
                          absl::Duration waited) {
  if (waited < kSilenceIsAGap || identity.stream().job_id().empty()) return;
  if (coverage_.AddGap(identity, path,
                       "its file system stopped answering; it is read on once that answers again"))
    spdlog::warn("{}: its file system is not answering", path);
}

bool Watcher::Attempt(Entry& entry, absl::Time now, const std::function<void()>& work) {
  if (!entry.fallback) KeepFallback(entry, now);
  bool began = false;
  try {
    for (const auto& follower : entry.log->followers()) ThrowIfStuck(follower->path());
    began = true;
    work();
  } catch (const Unanswered& silence) {
    if (began) {
      const std::optional<uid_t> owner = entry.log->owner();
      Load(entry, entry.fallback ? *entry.fallback : entry.log->Save(), now);
      entry.log->RequireOwner(owner);
    }
    entry.stuck = true;
    NoteSilence(entry.log->identity(), entry.log->name(), silence.waited);
    absl::Duration& longest = silent_servers_[ServerOf(entry.log->name()).value_or("")];
    longest = std::max(longest, silence.waited);
    return false;
  }
  entry.stuck = false;
  FollowedLog& log = *entry.log;
  MoveAll(log.TakeObservations(), observations_);
  for (const v1::Gap& gap : log.Cover(coverage_)) spdlog::warn("{}: {}", gap.path(), gap.reason());
  const bool advanced = log.TakeAdvanced();
  const bool rekeyed = log.TakeRekeyed();
  advanced_ |= advanced;
  if (rekeyed) rekeyed_.insert(log.name());
  if (rekeyed || (advanced && absl::AbsDuration(now - entry.fallback_at) > kFallbackInterval))
    KeepFallback(entry, now);
  NoteFiles(entry);
  return true;
}

// The longer a log has been idle, the less often a shared file system is asked about it.
absl::Time Watcher::NextPoll(const Entry& entry, absl::Time now) const {
  const absl::Duration idle = now - entry.log->last_growth();
  const bool covered = std::ranges::all_of(entry.log->followers(), [&](const auto& follower) {
    return follower->is_at_path() && notifier_.Covers(FolderOf(follower->path()));
  });
  const absl::Duration wait =
      covered ? kBackstopPoll : std::max(kShortestPoll, std::min(idle / 10, options_.longest_poll));
  // On a common grid, so that one wake-up serves many logs.
  const absl::Duration grid = wait >= absl::Seconds(2) ? absl::Seconds(1) : absl::Milliseconds(50);
  return absl::UnixEpoch() + absl::Floor(now + wait - absl::UnixEpoch(), grid);
}

void Watcher::GiveTurn(Entry& entry, absl::Time now) {
  if (entry.paused || entry.unsure) return;
  absl::Time wanted = now + kRetrySilentServer;
  const bool answered = Attempt(entry, now, [&] {
    const absl::Time due = entry.log->Poll(now);
    if (OpenFile::open_count() > options_.open_files ||
        now - entry.log->last_growth() > kCloseAfter) {
      for (const auto& follower : entry.log->followers()) follower->CloseIfAtPath();
    }
    wanted = std::max(due, now);
  });
  Schedule(entry, answered ? std::min(wanted, NextPoll(entry, now)) : wanted);
}

absl::Time Watcher::Step(absl::Time now) {
  const Impatience impatience;
  // The wall clock was set back.
  if (now < std::exchange(last_step_, now)) LookEverywhere();
  if (now >= next_search_) Search(now);

  std::vector<std::pair<absl::Time, Entry*>> due;
  for (; !queue_.empty() && queue_.begin()->first <= now; queue_.erase(queue_.begin())) {
    due.push_back(*queue_.begin());
    due.back().second->due = absl::InfiniteFuture();
  }
  std::map<std::string, absl::Duration> spent;
  for (const auto& [since, entry] : due) {
    const std::optional<std::string> server = ServerOf(entry->log->name());
    if (server && spent[*server] > kServerShareOfStep) {
      Schedule(*entry, since);
      continue;
    }
    const absl::Time began = server ? SteadyNow() : absl::Time();
    GiveTurn(*entry, now);
    if (server) spent[*server] += SteadyNow() - began;
  }

  next_step_ = queue_.empty() ? next_search_ : std::min(next_search_, queue_.begin()->first);
  if (coverage_.has_changes()) {
    coverage_due_ |= now >= next_coverage_;
    if (coverage_due_) next_coverage_ = now + kCoverageInterval;
    next_step_ = std::min(next_step_, next_coverage_);
  }
  return next_step_;
}

void Watcher::Deliver(Sink& sink) {
  if (!observations_.empty()) sink.Observe(std::exchange(observations_, {}));
  if (std::exchange(coverage_due_, false)) coverage_.Publish(sink);
}

void Watcher::Wait(absl::Duration timeout) {
  // The caller's sum is wrong if the wall clock has been set back since the step.
  const Notifier::Events events = notifier_.Wait(std::min(timeout, next_step_ - last_step_));
  if (events.mounts_changed) {
    ReloadMounts();
    next_search_ = std::min(next_search_, earliest_search_);
  }
  if (events.overflowed) LookEverywhere();
  for (const Notifier::Event& event : events.changes) {
    auto file = files_.find(event.path);
    if (file != files_.end() && event.written) file->second.follower->HeardWrite();
    // A closed file that was renamed must be found under its new name before it is missed.
    if (file != files_.end() && !event.written && file->second.follower->is_closed())
      next_search_ = absl::InfinitePast();
    if (file == files_.end()) {
      file = files_.find(RotatedFrom(event.path).value_or(""));
      if (file != files_.end()) file->second.follower->HeardOfRotation();
    }
    if (file != files_.end()) Schedule(*file->second.entry, last_step_);
    const bool was_set_aside = file == files_.end() && context_.folders.Recall(event.path);
    // Unlike an empty log, an empty job file needs another search when it is filled.
    if (!event.written || was_set_aside || event.path.ends_with(".job"))
      next_search_ = std::min(next_search_, earliest_search_);
  }
}

void Watcher::LookEverywhere() {
  next_search_ = next_coverage_ = absl::InfinitePast();
  for (auto& [name, entry] : logs_) Schedule(entry, absl::InfinitePast());
}

void Watcher::CatchUp(Sink& sink, absl::Time deadline) {
  const Impatience impatience;
  LookEverywhere();
  const absl::Time steady_deadline = SteadyNow() + (deadline - absl::Now());
  for (absl::Time now = absl::Now(); Step(now) <= now && SteadyNow() < steady_deadline;
       now = absl::Now())
    Deliver(sink);
  for (auto& [name, entry] : logs_) {
    if (!entry.unsure) Attempt(entry, last_step_, [&log = entry.log] { log->FlushAll(); });
  }
  coverage_due_ = true;
  Deliver(sink);
}

}  // namespace firstfault
