#include <libpq-fe.h>
#include <poll.h>

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "aggregator/sql/database.h"
#include "aggregator/sql/postgres_parameters.h"

namespace firstfault {
namespace {

// The first half of our advisory locks' keys: "ffwr" and "ffdl".
constexpr char kBeginWrite[] =
    "BEGIN ISOLATION LEVEL READ COMMITTED;"
    // An aggregator that freezes or is cut off must not keep its turn to write.
    "SET LOCAL idle_in_transaction_session_timeout = '5s';"
    "SELECT pg_advisory_xact_lock(1717991282, 0)";
constexpr char kTryLock[] = "SELECT pg_try_advisory_lock(1717986412, CAST(? AS integer))";

constexpr char kSessionSettings[] =
    "SET idle_in_transaction_session_timeout = '10s'; SET statement_timeout = '60s';"
    "SET jit = off; SET client_min_messages = error";

// After this much silence, a second connection asks the server whether it is still at work for us.
constexpr int kDoubtAfterMs = 5000;
// Longer than statement_timeout.
constexpr int kMostDoubts = 14;
constexpr char kAtWork[] =
    "SELECT count(*) FROM pg_stat_activity WHERE pid = ? AND state = 'active' AND "
    "wait_event_type IS DISTINCT FROM 'Client'";

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

class PostgresRow final : public SqlRow {
 public:
  PostgresRow(const PGresult* result, int row) : result_(result), row_(row) {}

  // Integers of every width, and booleans, arrive with the high byte first.
  std::int64_t Int(int column) const override {
    std::uint64_t value = 0;
    for (const unsigned char byte : Bytes(column)) value = value << 8 | byte;
    return static_cast<std::int64_t>(value);
  }

  std::string_view Bytes(int column) const override {
    return {PQgetvalue(result_, row_, column),
            static_cast<std::size_t>(PQgetlength(result_, row_, column))};
  }

 private:
  const PGresult* result_;
  int row_;
};

std::string NumberPlaceholders(const std::string& statement) {
  std::string numbered;
  int count = 0;
  for (const char c : statement) {
    if (c == '?') {
      absl::StrAppend(&numbered, "$", ++count);
    } else {
      numbered += c;
    }
  }
  return numbered;
}

std::string FirstLine(const char* message) {
  const std::string_view text = message;
  return std::string(text.substr(0, text.find('\n')));
}

class Postgres final : public Sql {
 public:
  explicit Postgres(const std::string& url, bool may_doubt = true) : url_(url) {
    // What comes before the URL is a default that it can override.
    const std::pair<const char*, const char*> settings[] = {
        {"connect_timeout", "3"},
        {"keepalives_idle", "5"},
        {"keepalives_interval", "2"},
        {"tcp_user_timeout", "10000"},
        {"fallback_application_name", "firstfault"},
        {"target_session_attrs", "read-write"},
        {"dbname", url.c_str()},
        {"client_encoding", "UTF8"},
        {nullptr, nullptr}};
    std::vector<const char*> names;
    std::vector<const char*> values;
    for (const auto& [name, value] : settings) {
      names.push_back(name);
      values.push_back(value);
    }
    connection_.reset(PQconnectdbParams(names.data(), values.data(), /*expand_dbname=*/1));
    if (PQstatus(get()) != CONNECTION_OK) throw SqlError(FirstLine(PQerrorMessage(get())));
    PQsetNoticeProcessor(
        get(), [](void*, const char*) {}, nullptr);
    // In any other encoding, one character in one job's name could fail everybody's commit.
    const char* reported = PQparameterStatus(get(), "server_encoding");
    const std::string encoding = reported == nullptr ? "unknown" : reported;
    if (encoding != "UTF8" && encoding != "SQL_ASCII") {
      throw SqlError("its encoding is " + encoding + ", and must be UTF8");
    }
    PQsetnonblocking(get(), 1);
    // Unlike PQbackendPID, this sees through a pooler.
    const Result pid = Script(absl::StrCat(kSessionSettings, "; SELECT pg_backend_pid()").c_str());
    if (may_doubt) backend_ = std::stoll(PQgetvalue(pid.get(), 0, 0));
  }

  void Query(const std::string& statement, std::span<const SqlValue> values,
             const RowReader& read) override {
    PostgresParameters parameters;
    for (const SqlValue& value : values) parameters.Add(value);
    Run(statement, parameters, read);
  }

  void Write(const std::function<void()>& body) override {
    try {
      Script(kBeginWrite);
      body();
      Script("COMMIT");
    } catch (...) {
      if (!lost_ && broken()) Script("ROLLBACK");
      throw;
    }
  }

  bool HasTable(const std::string& name) override {
    // Unlike to_regclass, this sees a table that was made while we waited for our turn.
    return SelectInt(
               "SELECT count(*) FROM pg_tables WHERE schemaname = current_schema() AND "
               "tablename = ?",
               {name}) > 0;
  }

  const char* text_type() const override { return R"(TEXT COLLATE "C")"; }

  void Adopt() override {}

  // The server vacuums by itself.
  void EraseReplacedRows() override {}

  bool TryLock(std::int32_t key) override {
    if (locks_.contains(key)) return true;
    if (SelectInt(kTryLock, {key}) == 0) return false;
    // The holder queries every few seconds, unless it is frozen or cut off.
    Execute("SET idle_session_timeout = '30s'");
    locks_.insert(key);
    return true;
  }

  void Notify() override { Execute("NOTIFY firstfault_alerts"); }

  void AwaitNotice(absl::Duration timeout) override {
    if (!listening_) {
      Execute("LISTEN firstfault_alerts");
      listening_ = true;
      return;  // A notice may have been missed.
    }
    if (TakeNotices()) return;
    pollfd socket{.fd = PQsocket(get()), .events = POLLIN};
    poll(&socket, 1, static_cast<int>(absl::ToInt64Milliseconds(timeout)));
    if (PQconsumeInput(get()) == 0) throw SqlError(FirstLine(PQerrorMessage(get())));
    TakeNotices();
  }

  bool broken() const override { return lost_ || PQtransactionStatus(get()) != PQTRANS_IDLE; }

 private:
  PGconn* get() const { return connection_.get(); }

  void SelectSome(const std::string& select, std::span<const SqlValue> keys,
                  const RowReader& read) override {
    PostgresParameters list;
    list.AddArray(keys.size(), [&](std::size_t i) -> auto& { return keys[i]; });
    Run(select + " = ANY(?)", list, read);
  }

  // One array for each column. The server takes as long to parse and plan a list of values as to
  // insert them.
  void InsertSome(const std::string& insert, std::span<SqlValues> rows,
                  const std::string& on_conflict) override {
    PostgresParameters columns;
    std::string statement = insert + " SELECT ";
    for (std::size_t i = 0; i < rows.front().size(); ++i) {
      columns.AddArray(rows.size(), [&](std::size_t row) -> auto& { return rows[row][i]; });
      statement += i == 0 ? "unnest(?)" : ",unnest(?)";
    }
    Run(statement + " " + on_conflict, columns, [](const SqlRow&) {});
  }

  void Run(const std::string& statement, const PostgresParameters& values, const RowReader& read) {
    const Result result = Await(values.Send(get(), NumberPlaceholders(statement)));
    for (int row = 0; row < PQntuples(result.get()); ++row) read(PostgresRow(result.get(), row));
  }

  [[noreturn]] void Lose(const std::string& why) {
    lost_ = true;
    throw SqlError(why);
  }

  Result Script(const char* statements) { return Await(PQsendQuery(get(), statements)); }

  // The last result of what was sent. PQexec would wait for ever behind a proxy that went silent.
  Result Await(int sent) {
    if (sent == 0) Lose(FirstLine(PQerrorMessage(get())));
    Result last(nullptr, PQclear);
    while (true) {
      AwaitInput();
      PGresult* next = PQgetResult(get());
      if (next == nullptr) break;
      if (last == nullptr || PQresultStatus(last.get()) != PGRES_FATAL_ERROR) {
        last.reset(next);
      } else {
        PQclear(next);
      }
    }
    // A switchover need not close connections. A new one finds the host that takes writes.
    const char* read_only = PQparameterStatus(get(), "default_transaction_read_only");
    if (read_only != nullptr && std::string_view(read_only) == "on")
      Lose("it has become read-only");

    const ExecStatusType status = PQresultStatus(last.get());
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return last;
    const auto field = [&](int name) {
      const char* text = PQresultErrorField(last.get(), name);
      return FirstLine(text != nullptr ? text : PQerrorMessage(get()));
    };
    const std::string state = field(PG_DIAG_SQLSTATE);
    if (state == "XX001" || state == "XX002") throw DamagedData(field(PG_DIAG_MESSAGE_PRIMARY));
    throw SqlError(field(PG_DIAG_MESSAGE_PRIMARY));
  }

  void AwaitInput() {
    for (int doubts = 0; PQstatus(get()) == CONNECTION_OK;) {
      const int unsent = PQflush(get());
      if (unsent < 0) Lose(FirstLine(PQerrorMessage(get())));
      if (PQisBusy(get()) == 0) return;
      pollfd socket{.fd = PQsocket(get()), .events = POLLIN};
      if (unsent > 0) socket.events |= POLLOUT;
      if (poll(&socket, 1, kDoubtAfterMs) == 0) {
        lost_ = true;  // Unless the doubt is cleared.
        // The server may have finished while we asked.
        if (++doubts > kMostDoubts || (!AtWork() && poll(&socket, 1, 200) == 0)) Lose("no answer");
        lost_ = false;
      }
      // A last message, such as "terminating connection", says more than the closed socket.
      if (PQconsumeInput(get()) == 0 && PQstatus(get()) == CONNECTION_OK) {
        Lose(FirstLine(PQerrorMessage(get())));
      }
    }
  }

  bool AtWork() const {
    return backend_ != 0 && Postgres(url_, /*may_doubt=*/false).SelectInt(kAtWork, {backend_}) > 0;
  }

  bool TakeNotices() {
    bool any = false;
    while (PGnotify* notice = PQnotifies(get())) {
      PQfreemem(notice);
      any = true;
    }
    return any;
  }

  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_{nullptr, PQfinish};
  const std::string url_;
  std::int64_t backend_ = 0;
  bool lost_ = false;
  std::set<std::int32_t> locks_;
  bool listening_ = false;
};

}  // namespace

absl::StatusOr<Database> PostgresDatabase(const std::string& url) {
  // libpq's own complaint would quote the URL.
  absl::Status malformed = absl::InvalidArgumentError(
      "--db is not a valid PostgreSQL URL; percent-encode any @, / or % in the password");
  PQconninfoOption* options = PQconninfoParse(url.c_str(), nullptr);
  if (options == nullptr) return malformed;
  std::map<std::string, std::string> parts;
  for (const PQconninfoOption* option = options; option->keyword != nullptr; ++option) {
    if (option->val != nullptr) parts[option->keyword] = option->val;
  }
  PQconninfoFree(options);

  std::string name = absl::StrCat("postgresql://", parts["host"], parts["port"].empty() ? "" : ":",
                                  parts["port"], "/", parts["dbname"]);
  // The rest of a password that was not encoded ends up in one of these parts.
  if (name.find('@') != std::string::npos) return malformed;
  return Database{std::move(name), [url] { return std::make_unique<Postgres>(url); }};
}

}  // namespace firstfault
