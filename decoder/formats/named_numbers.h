#pragma once

#include <array>
#include <bitset>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "rules/rule.h"

namespace firstfault {

// The names of numbers, as the [[field]] rows give them.
class FieldNames {
 public:
  FieldNames() = default;
  explicit FieldNames(const std::map<std::string, FieldKind>& fields);

  // Takes words as they stand in a line.
  std::optional<FieldKind> Find(std::span<const std::string_view> words) const;
  // Whether any run of letters in `text` has this meaning.
  bool HasWord(std::string_view text, FieldKind meaning) const;

 private:
  static constexpr std::size_t kOutlines = 1 << 15;

  absl::flat_hash_map<std::string, FieldKind> fields_;
  // Each name's first letter, last letter and length. These turn most words away unhashed.
  std::bitset<kOutlines> outlines_;
};

// One number of a line, and what the words before it say. It points into the line.
struct NamedNumber {
  // Absent if no row knows its name, or it has none.
  std::optional<FieldKind> field;
  bool named = false;
  // An unknown word stands just before the name, as in "aux loss".
  bool qualified = false;
  // A word since the previous number speaks of evaluation.
  bool of_evaluation = false;
  // The number, and all that follows it.
  std::string_view text;
};

// Reads a line as a list of names and numbers, whatever the punctuation between them.
class NamedNumbers {
 public:
  NamedNumbers(const FieldNames& names, std::string_view text) : names_(names), text_(text) {}

  std::optional<NamedNumber> Next();

 private:
  void AddWord(std::string_view word);
  NamedNumber Name(std::string_view number) const;

  const FieldNames& names_;
  std::string_view text_;
  // The last few since the previous number or separator.
  std::array<std::string_view, 5> words_;
  std::size_t count_ = 0;
};

}  // namespace firstfault
