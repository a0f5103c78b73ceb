#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace firstfault {

// Text that makes a line worth parsing. The first eight bytes do the filtering, so they should be
// rare, and must be ASCII.
struct Literal {
  std::string text;
  bool ignore_case = false;
  std::string unless_after;
};

// Searches for many literals at once, and counts the lines that it passes.
//
// The literals share eight buckets. For each of eight positions, a table gives the buckets that
// allow a byte's low four bits there, so one shuffle tests a vector of bytes at one position.
class Prefilter {
 public:
  static constexpr std::size_t kWindow = 8;
  using Tables = std::array<std::array<std::uint8_t, 16>, kWindow>;

  struct Hit {
    std::size_t position;  // text.size() if there is none.
    std::size_t newlines;  // Between `from` and `position`.
    const Literal* literal;
  };

  // An empty literal is in every line.
  explicit Prefilter(std::vector<Literal> literals);

  Hit Find(std::string_view text, std::size_t from) const;

  // The same answer with no tables, to hold Find to.
  bool InPlainly(std::string_view line) const;

  const Tables& tables() const { return tables_; }
  const Literal* LiteralAt(std::string_view text, std::size_t position) const;

 private:
  std::vector<Literal> literals_;
  std::array<std::vector<std::uint32_t>, 8> buckets_;
  Tables tables_{};
};

}  // namespace firstfault
