#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/text.h"
#include "decoder/grammar.h"

namespace firstfault {

// Some viewers put a line's number before it.
inline bool MayStartWithNumber(std::string_view line) {
  return line.size() > 2 && line[0] == '[' && IsDigit(line[1]);
}
// Takes 1743 from "[1743] step 540".
std::optional<std::uint32_t> LeadingNumber(std::string_view& line);

// A line, cleaned and split among its writers. For one writer's line of a shape that this thread
// has met, that takes one look-up, which also gives what tests have said of its text.
class SplitLine {
 public:
  // `line` has no envelope and no newline. It and `grammar` must outlive this.
  SplitLine(const Grammar& grammar, std::string_view line, bool numbered = false);

  std::string_view clean() const { return clean_; }
  std::span<const Piece> pieces() const { return pieces_.all; }
  // Whether one of the pieces has a dialect's literal.
  bool MayAssert(const Piece& piece) const {
    return may_assert_ ? *may_assert_ : grammar_.dialects.MayBeIn(piece.text);
  }

 private:
  const Grammar& grammar_;
  std::string room_;
  std::string_view clean_;
  Pieces pieces_;
  std::optional<bool> may_assert_;
};

}  // namespace firstfault
