#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "decoder/lines/prefixes.h"

namespace firstfault {

// Some viewers put a line's number before it. Takes 1743 from "[1743] step 540".
std::optional<std::uint32_t> LeadingNumber(std::string_view& line);

// A line, cleaned and split among its writers.
class SplitLine {
 public:
  // `line` has no envelope and no newline, and must outlive this.
  SplitLine(const Prefixes& prefixes, std::string_view line, bool numbered = false);

  std::string_view clean() const { return clean_; }
  std::span<const Piece> pieces() const { return pieces_.all; }

 private:
  std::string room_;
  std::string_view clean_;
  Pieces pieces_;
};

}  // namespace firstfault
