#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace firstfault {

// A JSON value, or a CSV row or cell, that knows the line on which it stands.
struct Field {
  enum class Type : std::uint8_t { kText, kNumber, kList, kObject };

  // Null if it has none of that name.
  const Field* Find(std::string_view wanted) const;
  std::string_view TextOf(std::string_view wanted) const;

  Type type = Type::kObject;
  std::uint32_t line = 0;
  std::string name;
  std::string text;
  std::vector<Field> fields;
};

struct JsonValue {
  // As much of it as comes before any damage.
  Field root;
  std::size_t bytes = 0;
  bool whole = false;
};

// Parses the value that `text` starts with, on line `line`.
JsonValue ParseJsonValue(std::string_view text, std::uint32_t line);

// Hears a row, whose cells are named by their columns, and returns whether to go on.
using TakeRow = std::function<bool(const Field& row, std::size_t columns)>;
// Passes on each row after the header, if `text` starts with one. Its cells may be divided by
// commas, semicolons or tabs.
void ParseCsv(std::string_view text, std::uint32_t line, const TakeRow& take);

// Removes the first line from `text`, and returns it with its newline.
std::string_view TakeLine(std::string_view& text);

}  // namespace firstfault
