#include "aggregator/sql/connection.h"

#include <algorithm>
#include <iterator>

namespace firstfault {
namespace {

// Few round trips, and far below either database's limit on values.
constexpr std::size_t kRowsPerStatement = 500;

std::string Repeated(const std::string& item, std::size_t count) {
  std::string list = item;
  for (std::size_t i = 1; i < count; ++i) list.append(",").append(item);
  return list;
}

}  // namespace

void Sql::Execute(const std::string& statement, const SqlValues& values) {
  Query(statement, values, [](const SqlRow&) {});
}

void Sql::Select(const std::string& statement, const SqlValues& values, const RowReader& read) {
  Query(statement, values, read);
}

std::int64_t Sql::SelectInt(const std::string& statement, const SqlValues& values) {
  std::int64_t result = 0;
  Query(statement, values, [&](const SqlRow& row) { result = row.Int(0); });
  return result;
}

void Sql::SelectIn(const std::string& select, std::span<const SqlValue> keys,
                   const RowReader& read) {
  while (!keys.empty()) {
    const std::size_t count = std::min(keys.size(), kRowsPerStatement);
    SelectSome(select, keys.first(count), read);
    keys = keys.subspan(count);
  }
}

void Sql::SelectSome(const std::string& select, std::span<const SqlValue> keys,
                     const RowReader& read) {
  Query(select + " IN (" + Repeated("?", keys.size()) + ")", keys, read);
}

void Sql::InsertRows(const std::string& insert, std::vector<SqlValues> rows,
                     const std::string& on_conflict) {
  for (std::span<SqlValues> rest = rows; !rest.empty();) {
    const std::size_t count = std::min(rest.size(), kRowsPerStatement);
    InsertSome(insert, rest.first(count), on_conflict);
    rest = rest.subspan(count);
  }
}

void Sql::InsertSome(const std::string& insert, std::span<SqlValues> rows,
                     const std::string& on_conflict) {
  std::string statement = insert + " VALUES ";
  statement += Repeated("(" + Repeated("?", rows.front().size()) + ")", rows.size());
  SqlValues values;
  for (SqlValues& row : rows) std::ranges::move(row, std::back_inserter(values));
  Execute(statement.append(" ").append(on_conflict), values);
}

}  // namespace firstfault
