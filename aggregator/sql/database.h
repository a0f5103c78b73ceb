#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "aggregator/sql/connection.h"

namespace firstfault {

// Where the data is. Cheap to copy, and safe to share between threads.
struct Database {
  // Holds no password.
  std::string name;
  std::function<std::unique_ptr<Sql>()> connect;
};

// Takes the value of --db, and connects to nothing.
absl::StatusOr<Database> LocateDatabase(const std::string& file_or_url);

Database SqliteDatabase(const std::string& path);
absl::StatusOr<Database> PostgresDatabase(const std::string& url);

}  // namespace firstfault
