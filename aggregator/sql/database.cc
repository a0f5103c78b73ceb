#include "aggregator/sql/database.h"

#include "absl/strings/match.h"

namespace firstfault {

absl::StatusOr<Database> LocateDatabase(const std::string& file_or_url) {
  if (file_or_url.starts_with("postgresql://") || file_or_url.starts_with("postgres://")) {
    return PostgresDatabase(file_or_url);
  }
  // A mistyped URL must not become a file's name, which is logged.
  if (file_or_url.empty() || absl::StrContains(file_or_url, ":/") ||
      absl::StrContains(file_or_url, "password=")) {
    return absl::InvalidArgumentError("--db takes a file or a postgresql:// URL");
  }
  return SqliteDatabase(file_or_url);
}

}  // namespace firstfault
