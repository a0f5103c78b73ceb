#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/time/clock.h"
#include "aggregator/sql/database.h"
#include "base/clock.h"

namespace firstfault {
namespace {

constexpr absl::Duration kBusyTimeout = absl::Seconds(10);
// Parsing took most of the time of a small commit. Long statements are batches, which seldom
// repeat.
constexpr std::size_t kLongestKept = 1024;
constexpr std::size_t kMostKept = 128;

class SqliteRow final : public SqlRow {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  std::int64_t Int(int column) const override { return sqlite3_column_int64(statement_, column); }

  std::string_view Bytes(int column) const override {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    if (bytes == nullptr) return "";
    return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
  }

 private:
  sqlite3_stmt* statement_;
};

int Bind(sqlite3_stmt* statement, int index, const SqlValue& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value)) {
    return sqlite3_bind_int64(statement, index, *number);
  }
  if (const auto* text = std::get_if<std::string>(&value)) {
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), nullptr, SQLITE_UTF8);
  }
  const std::string& bytes = std::get<Blob>(value).bytes;
  return sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), nullptr);
}

// The file quotes users' logs, and SQLite would let everyone read it.
void CreatePrivately(const std::string& path) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file >= 0) {
    close(file);
  } else if (errno != EEXIST) {
    throw SqlError(std::generic_category().message(errno));
  }
}

class Sqlite final : public Sql {
 public:
  Sqlite(std::string path, std::shared_ptr<std::mutex> turn)
      : path_(std::move(path)), turn_(std::move(turn)) {
    CreatePrivately(path_);
    sqlite3* opened = nullptr;
    const int result = sqlite3_open_v2(path_.c_str(), &opened,
                                       SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    db_.reset(opened);
    Check(result);
    if (sqlite3_db_readonly(opened, "main") == 1) throw SqlError("the file is read-only");
    sqlite3_busy_timeout(opened, static_cast<int>(absl::ToInt64Milliseconds(kBusyTimeout)));
    CheckpointOnClose(false);
    Execute("PRAGMA synchronous = FULL");
    Execute("PRAGMA secure_delete = ON");
    Execute("PRAGMA cache_size = -16384");
    Execute("PRAGMA journal_size_limit = 67108864");
    Execute("PRAGMA temp_store = MEMORY");
  }

  ~Sqlite() override {
    if (lock_file_ >= 0) close(lock_file_);
  }

  void Query(const std::string& statement, std::span<const SqlValue> values,
             const RowReader& read) override {
    Prepared taken = Take(statement);
    sqlite3_stmt* prepared = taken.get();
    const absl::Cleanup keep = [&] { Keep(statement, std::move(taken)); };
    int index = 0;
    for (const SqlValue& value : values) Check(Bind(prepared, ++index, value));
    int result = SQLITE_OK;
    while ((result = sqlite3_step(prepared)) == SQLITE_ROW) read(SqliteRow(prepared));
    if (result != SQLITE_DONE) Check(result);
  }

  void Write(const std::function<void()>& body) override {
    // SQLite's own waiting is a sleep, which would add milliseconds to an alert.
    const std::lock_guard turn(*turn_);
    CheckpointOnClose(true);
    Execute("BEGIN IMMEDIATE");
    const absl::Cleanup roll_back = [&] {
      if (InTransaction()) sqlite3_exec(db_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    };
    body();
    Execute("COMMIT");
  }

  bool HasTable(const std::string& name) override {
    return SelectInt("SELECT count(*) FROM sqlite_master WHERE name = ?", {name}) > 0;
  }

  const char* text_type() const override { return "TEXT"; }

  void Adopt() override {
    // This statement does not wait for another process that is starting too.
    const absl::Time deadline = SteadyNow() + kBusyTimeout;
    int result = SQLITE_BUSY;
    while (result == SQLITE_BUSY && SteadyNow() < deadline) {
      result = sqlite3_exec(db_.get(), "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr);
      if (result == SQLITE_BUSY) absl::SleepFor(absl::Milliseconds(10));
    }
    Check(result);
  }

  void EraseReplacedRows() override { Execute("PRAGMA wal_checkpoint(TRUNCATE)"); }

  bool TryLock(std::int32_t key) override {
    if (lock_file_ < 0) {
      lock_file_ = open((path_ + "-lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    }
    if (lock_file_ < 0) throw SqlError(path_ + "-lock: " + std::generic_category().message(errno));
    struct flock byte = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = key, .l_len = 1};
    if (fcntl(lock_file_, F_OFD_SETLK, &byte) == 0) return true;
    if (errno == EAGAIN || errno == EACCES) return false;
    throw SqlError(path_ + "-lock: " + std::generic_category().message(errno));
  }

  void Notify() override {}
  void AwaitNotice(absl::Duration timeout) override { absl::SleepFor(timeout); }

  // Between calls, an open transaction is one that could not be rolled back.
  bool broken() const override { return InTransaction(); }

 private:
  using Prepared = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

  // Out of the cache, since a row's reader may run the same statement.
  Prepared Take(const std::string& statement) {
    if (auto kept = prepared_.extract(statement)) return std::move(kept.mapped());
    sqlite3_stmt* prepared = nullptr;
    Check(sqlite3_prepare_v2(db_.get(), statement.c_str(), -1, &prepared, nullptr));
    return {prepared, sqlite3_finalize};
  }

  void Keep(const std::string& statement, Prepared prepared) {
    if (statement.size() > kLongestKept) return;
    sqlite3_reset(prepared.get());
    sqlite3_clear_bindings(prepared.get());
    if (prepared_.size() == kMostKept) prepared_.clear();
    prepared_.try_emplace(statement, std::move(prepared));
  }

  bool InTransaction() const { return sqlite3_get_autocommit(db_.get()) == 0; }

  // Off until the first write, so that data which is refused stays as it was.
  void CheckpointOnClose(bool on) {
    sqlite3_db_config(db_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, on ? 0 : 1, nullptr);
  }

  void Check(int result) const {
    if (result == SQLITE_OK) return;
    std::string message = sqlite3_errmsg(db_.get());
    if (result == SQLITE_CORRUPT) throw DamagedData(message);
    const int cause = sqlite3_system_errno(db_.get());
    if ((result == SQLITE_CANTOPEN || result == SQLITE_IOERR) && cause != 0) {
      message += ": " + std::generic_category().message(cause);
    }
    throw SqlError(message);
  }

  std::string path_;
  std::shared_ptr<std::mutex> turn_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> db_{nullptr, sqlite3_close};
  // After `db_`, which cannot close while they last.
  absl::flat_hash_map<std::string, Prepared> prepared_;
  int lock_file_ = -1;
};

}  // namespace

Database SqliteDatabase(const std::string& path) {
  // The prefix keeps SQLite from reading ":memory:" or "file:" as anything but a file's name.
  return {path,
          [file = path.starts_with('/') ? path : "./" + path,
           turn = std::make_shared<std::mutex>()] { return std::make_unique<Sqlite>(file, turn); }};
}

}  // namespace firstfault
