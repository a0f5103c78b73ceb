#include "aggregator/sql/postgres_parameters.h"

#include <array>

namespace firstfault {
namespace {

struct PostgresType {
  Oid one;
  Oid array;
};

// For each of SqlValue's alternatives: int8, text and bytea.
constexpr std::array<PostgresType, 3> kPostgresTypes = {{{20, 1016}, {25, 1009}, {17, 1001}}};
constexpr int kBinary = 1;

void AppendNumber(std::uint64_t number, int bytes, std::string& out) {
  while (bytes-- > 0) out += static_cast<char>(number >> 8 * bytes);
}

void AppendValue(const SqlValue& value, bool with_length, std::string& out) {
  if (const auto* number = std::get_if<std::int64_t>(&value)) {
    if (with_length) AppendNumber(8, 4, out);
    return AppendNumber(*number, 8, out);
  }
  const auto* blob = std::get_if<Blob>(&value);
  const std::string& bytes = blob != nullptr ? blob->bytes : std::get<std::string>(value);
  if (with_length) AppendNumber(bytes.size(), 4, out);
  out += bytes;
}

}  // namespace

void PostgresParameters::Add(const SqlValue& value) {
  types_.push_back(kPostgresTypes[value.index()].one);
  AppendValue(value, /*with_length=*/false, values_.emplace_back());
}

void PostgresParameters::AddArray(std::size_t size,
                                  absl::FunctionRef<const SqlValue&(std::size_t)> element) {
  const PostgresType type = kPostgresTypes[element(0).index()];
  types_.push_back(type.array);
  std::string& out = values_.emplace_back();
  // As array_recv reads it: one dimension, no NULLs, the elements' type, the size, the first index.
  for (const std::size_t field : std::array<std::size_t, 5>{1, 0, type.one, size, 1})
    AppendNumber(field, 4, out);
  for (std::size_t i = 0; i < size; ++i) AppendValue(element(i), /*with_length=*/true, out);
}

int PostgresParameters::Send(PGconn* connection, const std::string& statement) const {
  std::vector<const char*> data;
  std::vector<int> lengths;
  for (const std::string& value : values_) {
    data.push_back(value.data());
    lengths.push_back(static_cast<int>(value.size()));
  }
  const std::vector<int> formats(values_.size(), kBinary);
  return PQsendQueryParams(connection, statement.c_str(), static_cast<int>(values_.size()),
                           types_.data(), data.data(), lengths.data(), formats.data(), kBinary);
}

}  // namespace firstfault
