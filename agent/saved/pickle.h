#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace firstfault {

// A Python pickle of plain data: numbers, texts, lists, tuples and dicts. One that names a class or
// a function is refused, so nothing in it can be run.
class Pickle {
 public:
  static constexpr std::size_t kMostBytes = 64 << 20;
  static constexpr std::size_t kMostValues = 2'000'000;
  static constexpr int kDeepest = 32;

  // Asking for what it is not, or does not have, gives nothing. It points into its pickle.
  class Value {
   public:
    // True and False are 1 and 0.
    std::optional<std::int64_t> number() const;
    std::string_view text() const;
    // Of a list or a tuple, or of a dict's values.
    std::size_t size() const;
    Value operator[](std::size_t index) const;
    // Only a dict's first keys are searched: one large dict may be referred to a million times.
    Value Find(std::string_view key) const;

   private:
    friend Pickle;
    Value(const Pickle* pickle, std::uint32_t node) : pickle_(pickle), node_(node) {}

    const Pickle* pickle_;
    std::uint32_t node_;
  };

  // `bytes` must outlive the result.
  static absl::StatusOr<Pickle> Parse(std::string_view bytes);
  Value root() const { return {this, root_}; }

 private:
  class Machine;
  enum class Type : std::uint8_t { kOther, kNumber, kText, kList, kDict };
  struct Node {
    Type type = Type::kOther;
    std::uint8_t depth = 0;
    std::int64_t number = 0;
    std::string_view text;
    // A dict has each key and then its value.
    std::vector<std::uint32_t> items;
  };

  // The first stands for None, and for whatever is missing.
  std::vector<Node> nodes_{1};
  std::uint32_t root_ = 0;
};

}  // namespace firstfault
