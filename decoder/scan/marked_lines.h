#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "decoder/formats/grammar.h"

namespace firstfault {

// Finds the lines of a text that have a literal of any rule, milestone or dialect.
class MarkedLines {
 public:
  struct Line {
    std::size_t start;
    // After its newline.
    std::size_t end;
    unsigned kinds;
    PatternIndex::Ids ids;
  };

  // `text` is whole lines. It and `grammar` must outlive this.
  MarkedLines(const Grammar& grammar, std::string_view text) : grammar_(grammar), text_(text) {}

  // The first one from `at` on, which is the start of a line and never goes back.
  // Null if there is none. It is valid until the next call.
  const Line* Next(std::size_t at);

 private:
  void Search(std::size_t from);

  const Grammar& grammar_;
  std::string_view text_;
  // Starting a search costs more than a short line does, so each finds many.
  std::vector<Line> found_;
  std::size_t next_ = 0;
  std::size_t searched_to_ = 0;
};

}  // namespace firstfault
