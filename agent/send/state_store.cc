#include "agent/send/state_store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>

#include "agent/find/file_names.h"
#include "base/process.h"
#include "rules/pattern.h"
#include "upgrade/agent_state.h"

namespace firstfault {
namespace {

// A file is records, each "firstfault-agent-state VERSION SIZE CHECKSUM\n" and then a Checkpoint.
// The first is the whole state, and any others amend it.
constexpr std::uint32_t kVersion = 2;
constexpr char kQuickName[] = "state";
constexpr char kSyncedName[] = "state.synced";

std::string HeaderOf(std::uint32_t version, std::string_view body) {
  return fmt::format("firstfault-agent-state {} {} {:016x}\n", version, body.size(),
                     XXH3_64bits(body.data(), body.size()));
}

std::string RecordOf(const v1::Checkpoint& state) {
  std::string bytes = state.SerializeAsString();
  bytes.insert(0, HeaderOf(kVersion, bytes));
  return bytes;
}

// Takes the first record off `bytes`, unless it is damaged or cut short.
std::optional<v1::Checkpoint> TakeRecord(std::uint32_t version, std::string_view& bytes) {
  static const Pattern kHeader(R"(firstfault-agent-state \d+ (?P<size>\d+) [0-9a-f]+\n)");
  const auto header = kHeader.AtStart(bytes);
  if (!header) return std::nullopt;
  const std::string_view body =
      bytes.substr(header->whole().size(), header->Number("size").value_or(0));
  v1::Checkpoint state;
  if (header->whole() != HeaderOf(version, body) ||
      !state.ParseFromArray(body.data(), static_cast<int>(body.size()))) {
    return std::nullopt;
  }
  bytes.remove_prefix(header->whole().size() + body.size());
  return state;
}

// Stops at a record that is not whole, with no warning: a crash in mid-write leaves one.
void ApplyAmendments(std::uint32_t version, std::string_view& bytes, v1::Checkpoint& state) {
  while (const std::optional<v1::Checkpoint> changes = TakeRecord(version, bytes))
    state.MergeFrom(*changes);
  std::map<std::string, v1::LogState> latest;
  for (v1::LogState& log : *state.mutable_logs()) latest[log.name()].Swap(&log);
  state.clear_logs();
  for (auto& [name, log] : latest) *state.add_logs() = std::move(log);
}

int OpenToAppend(int folder, const char* name) {
  return openat(folder, name, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
}

absl::Status SystemError(const std::string& what) {
  return absl::UnavailableError(fmt::format("{}: {}", what, std::strerror(errno)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<StateStore>> StateStore::Open(const std::string& folder) {
  const std::string unusable = "cannot use the state folder " + folder;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return absl::UnavailableError(unusable + ": " + error.message());
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return SystemError(unusable);
  std::unique_ptr<StateStore> store(new StateStore(folder, descriptor));

  // Locking the folder itself needs no free space. A file system with no locks is let be.
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return absl::UnavailableError("another agent is using the state folder " + folder);
  }
  if (faccessat(descriptor, ".", W_OK, AT_EACCESS) != 0) return SystemError(unusable);
  if (absl::Status loaded = store->Load(); !loaded.ok()) return loaded;
  store->flusher_ = std::thread([raw = store.get()] { raw->FlushForever(); });
  return store;
}

StateStore::~StateStore() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (flusher_.joinable()) flusher_.join();
  CloseQuickFile();
  close(descriptor_);
}

absl::Status StateStore::Load() {
  static const Pattern kAnyVersion(R"(firstfault-agent-state (?P<version>\d+) )");
  std::size_t loaded_bytes = 0;
  std::uint32_t loaded_version = kVersion;
  for (const char* name : {kQuickName, kSyncedName}) {
    const std::string path = JoinPath(folder_, name);
    const std::ifstream file(path, std::ios::binary);
    if (!file) continue;
    const std::string bytes = (std::ostringstream() << file.rdbuf()).str();
    const auto header = kAnyVersion.AtStart(bytes);
    const std::uint32_t version = header ? header->Number("version").value_or(0) : 0;
    if (version > kVersion) {
      return absl::FailedPreconditionError(fmt::format(
          "{} is from a newer release (format {}; this one reads up to {}), and was left untouched",
          path, version, kVersion));
    }
    std::string_view rest = bytes;
    std::optional<v1::Checkpoint> state = TakeRecord(version, rest);
    if (!state) {
      spdlog::warn("{} is damaged; using its twin if that is whole, else reading the logs again",
                   path);
      continue;
    }
    ApplyAmendments(version, rest, *state);
    const std::size_t whole_bytes = bytes.size() - rest.size();
    if (std::pair(state->sequence(), whole_bytes) > std::pair(sequence_, loaded_bytes)) {
      sequence_ = state->sequence();
      loaded_bytes = whole_bytes;
      loaded_version = version;
      loaded_ = *std::move(state);
    }
  }
  if (loaded_version == kVersion) return absl::OkStatus();
  const absl::StatusOr<std::shared_ptr<const Grammar>> grammar = Grammar::Create({});
  if (grammar.ok()) Upgrade(**grammar, loaded_);
  return grammar.status();
}

// A crash at any step leaves the old file or the new one, never a mixture.
absl::Status StateStore::Write(const std::string& name, const std::string& bytes,
                               bool flush) const {
  const std::string draft = name + ".new";
  const int file = openat(descriptor_, draft.c_str(),
                          O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
  const bool ok = file >= 0 && WriteAll(file, bytes) && (!flush || fsync(file) == 0) &&
                  renameat(descriptor_, draft.c_str(), descriptor_, name.c_str()) == 0 &&
                  (!flush || fsync(descriptor_) == 0);
  absl::Status status =
      ok ? absl::OkStatus() : SystemError("cannot save " + JoinPath(folder_, name));
  if (file >= 0) close(file);
  if (!ok) unlinkat(descriptor_, draft.c_str(), 0);
  return status;
}

bool StateStore::Save(v1::Checkpoint state) {
  state.set_sequence(++sequence_);
  std::string bytes = RecordOf(state);
  const absl::Status status = Write(kQuickName, bytes, false);
  CloseQuickFile();
  if (status.ok()) quick_file_ = OpenToAppend(descriptor_, kQuickName);
  if (!status.ok() && !failing_)
    spdlog::warn("{}; going on from memory", std::string(status.message()));
  if (status.ok() && failing_) spdlog::info("the state is being saved again");
  failing_ = !status.ok();
  {
    const std::lock_guard lock(mutex_);
    to_flush_ = std::move(bytes);
    flush_is_whole_ = true;
  }
  changed_.notify_one();
  return status.ok();
}

bool StateStore::Amend(const v1::Checkpoint& changes) {
  const std::string bytes = RecordOf(changes);
  {
    const std::lock_guard lock(mutex_);
    to_flush_ += bytes;
  }
  changed_.notify_one();
  if (quick_file_ >= 0 && WriteAll(quick_file_, bytes)) return true;
  // Nothing after a broken record would be read.
  CloseQuickFile();
  return false;
}

void StateStore::CloseQuickFile() {
  if (quick_file_ >= 0) close(std::exchange(quick_file_, -1));
}

bool StateStore::AppendAndFlush(const std::string& bytes) const {
  const int file = OpenToAppend(descriptor_, kSyncedName);
  if (file < 0) return false;
  const bool ok = WriteAll(file, bytes) && fsync(file) == 0;
  close(file);
  return ok;
}

void StateStore::FlushForever() {
  // The flush would otherwise compete for the disk with the commit of an alert on the same host.
  constexpr std::chrono::milliseconds kYield(100);
  // An amendment is right only after every record before it.
  bool up_to_date = false;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || !to_flush_.empty(); });
    changed_.wait_for(lock, kYield, [&] { return stopping_; });
    if (to_flush_.empty()) return;
    const std::string bytes = std::exchange(to_flush_, {});
    const bool whole = std::exchange(flush_is_whole_, false);
    lock.unlock();
    // Save reports a disk that refuses writes.
    up_to_date = whole ? Write(kSyncedName, bytes, true).ok() : up_to_date && AppendAndFlush(bytes);
    lock.lock();
  }
}

}  // namespace firstfault
