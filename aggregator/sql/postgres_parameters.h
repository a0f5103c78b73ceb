#pragma once

#include <libpq-fe.h>

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "aggregator/sql/connection.h"

namespace firstfault {

// A statement's values, in PostgreSQL's binary format.
class PostgresParameters {
 public:
  void Add(const SqlValue& value);
  // There is at least one element, and all are of one type.
  void AddArray(std::size_t size, absl::FunctionRef<const SqlValue&(std::size_t)> element);

  // As PQsendQueryParams, asking for a binary result.
  int Send(PGconn* connection, const std::string& statement) const;

 private:
  std::vector<Oid> types_;
  std::vector<std::string> values_;
};

}  // namespace firstfault
