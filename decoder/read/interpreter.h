#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "decoder/read/assert_reader.h"

namespace firstfault {

// The slow path: unwraps a line, splits it among its writers and hands each piece to a reader.
class Interpreter {
 public:
  struct Outcome {
    bool assert_line = false;
    std::optional<PlainAssert> plain;
  };

  // What opens a record of several lines.
  static std::vector<Literal> Literals();

  explicit Interpreter(Reading& reading) : reading_(reading) {}

  // Takes a raw line with no newline. It is `marked` if the grammar says that it may hold evidence.
  Outcome Read(std::string_view line, bool marked);
  Outcome Read(std::string_view line) { return Read(line, reading_.grammar.MayHoldEvidence(line)); }
  // Reads what still waits for the rest of its line.
  void Finish();

  // Whether the next line matters even if it has no literal.
  bool attentive() const { return in_record() || reading_.sequel.counting(); }
  bool in_record() const { return !reading_.blocks.empty() || has_partial_record(); }
  // What else makes a line matter.
  const Prefilter& filter() const {
    return reading_.sequel.watching() ? reading_.grammar.watchful() : reading_.grammar.prefilter;
  }
  bool has_partial_record() const {
    return !reading_.state.partial_stdout().empty() || !reading_.state.partial_stderr().empty();
  }

 private:
  void NameRank(const Origin& origin);
  void NameRanks(const Shaped& line);
  void ReadOrdinary(const Shaped& line);
  Pieces Split(const Shaped& clean) const;
  // `marked` is given if the line is a raw one.
  Outcome ReadUnwrapped(std::string_view line, std::optional<bool> marked = {});

  Reading& reading_;
};

}  // namespace firstfault
