#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "decoder/formats/envelope.h"
#include "decoder/read/assert_reader.h"

namespace firstfault {

// The slow path: unwraps a line, splits it among its writers and hands each piece to a reader.
class Interpreter {
 public:
  struct Outcome {
    bool assert_line = false;
    // Null unless the line was one. Valid until the next Read.
    const PlainAssert* plain = nullptr;
  };

  // What opens a record of several lines.
  static std::vector<Literal> Literals();

  explicit Interpreter(Reading& reading) : reading_(reading) {}

  // Takes a raw line with no newline. A `marked` one is known to have a literal of evidence.
  Outcome Read(std::string_view line, bool marked = false);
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
  // These three return whether there was an assert.
  bool ReadContainerRecord(const ContainerRecord& record);
  bool ReadUnwrapped(std::string_view line);
  bool ReadAsserts(const Piece& piece);

  Reading& reading_;
  std::optional<PlainAssert> plain_;
};

}  // namespace firstfault
