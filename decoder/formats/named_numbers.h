#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "rules/rule.h"

namespace firstfault {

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
  using Fields = absl::flat_hash_map<std::string_view, FieldKind>;

  NamedNumbers(const Fields& fields, std::string_view text) : fields_(fields), text_(text) {}

  std::optional<NamedNumber> Next();
  // Whether any run of letters in `text` has this meaning.
  static bool HasWord(const Fields& fields, std::string_view text, FieldKind meaning);

 private:
  static constexpr std::size_t kMostWords = 5;
  static constexpr std::size_t kLongestName = 64;

  void AddWord(std::string_view word);
  NamedNumber Name(std::string_view number) const;
  std::optional<FieldKind> LookUp(std::size_t from, std::size_t to) const;

  const Fields& fields_;
  std::string_view text_;
  // Those since the previous number or separator, as they stand in the line.
  absl::InlinedVector<std::string_view, kMostWords> words_;
};

}  // namespace firstfault
