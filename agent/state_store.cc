#include "agent/state_store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "agent/file_names.h"
#include "decoder/pattern.h"

namespace firstfault {
namespace {

// A file is "firstfault-agent-state VERSION CHECKSUM\n", then an Checkpoint.
constexpr std::uint32_t kVersion = 1;
constexpr char kQuickName[] = "state";
constexpr char kSyncedName[] = "state.synced";

std::string HeaderOf(std::string_view body) {
  return fmt::format("firstfault-agent-state {} {:016x}\n", kVersion,
                     XXH3_64bits(body.data(), body.size()));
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
  close(descriptor_);
}

absl::Status StateStore::Load() {
  static const Pattern kHeader(R"(firstfault-agent-state (?P<version>\d+) [0-9a-f]+\n)");
  for (const char* name : {kQuickName, kSyncedName}) {
    const std::string path = JoinPath(folder_, name);
    const std::ifstream file(path, std::ios::binary);
    if (!file) continue;
    const std::string bytes = (std::ostringstream() << file.rdbuf()).str();
    const auto header = kHeader.AtStart(bytes);
    const std::string_view body =
        std::string_view(bytes).substr(header ? header->whole().size() : 0);
    if (header && header->Number("version") > kVersion) {
      return absl::FailedPreconditionError(fmt::format(
          "{} is from a newer release (format {}; this one reads up to {}), and was left untouched",
          path, *header->Text("version"), kVersion));
    }
    v1::Checkpoint state;
    if (!header || header->whole() != HeaderOf(body) ||
        !state.ParseFromArray(body.data(), static_cast<int>(body.size()))) {
      spdlog::warn("{} is damaged; using its twin if that is whole, else reading the logs again",
                   path);
    } else if (state.sequence() > sequence_) {
      sequence_ = state.sequence();
      loaded_ = std::move(state);
    }
  }
  return absl::OkStatus();
}

// A crash at any step leaves the old file or the new one, never a mixture.
absl::Status StateStore::Write(const std::string& name, const std::string& bytes,
                               bool flush) const {
  const std::string draft = name + ".new";
  const int file = openat(descriptor_, draft.c_str(),
                          O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
  bool ok = file >= 0;
  for (std::size_t done = 0; ok && done < bytes.size();) {
    const ssize_t written = write(file, bytes.data() + done, bytes.size() - done);
    ok = written > 0;
    done += written;
  }
  ok = ok && (!flush || fsync(file) == 0) &&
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
  std::string bytes = state.SerializeAsString();
  bytes.insert(0, HeaderOf(bytes));
  const absl::Status status = Write(kQuickName, bytes, false);
  if (!status.ok() && !failing_)
    spdlog::warn("{}; going on from memory", std::string(status.message()));
  if (status.ok() && failing_) spdlog::info("the state is being saved again");
  failing_ = !status.ok();
  {
    const std::lock_guard lock(mutex_);
    to_flush_ = std::move(bytes);
  }
  changed_.notify_one();
  return status.ok();
}

void StateStore::FlushForever() {
  // The flush would otherwise compete for the disk with the commit of an alert on the same host.
  constexpr std::chrono::milliseconds kYield(100);
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || to_flush_; });
    changed_.wait_for(lock, kYield, [&] { return stopping_; });
    if (!to_flush_) return;
    const std::string bytes = *std::exchange(to_flush_, std::nullopt);
    lock.unlock();
    // Save reports a disk that refuses writes.
    Write(kSyncedName, bytes, true).IgnoreError();
    lock.lock();
  }
}

}  // namespace firstfault
