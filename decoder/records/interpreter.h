#pragma once

#include <optional>
#include <string_view>

#include "decoder/lines/envelope.h"
#include "decoder/records/assert_reader.h"
#include "decoder/records/work_reader.h"

namespace firstfault {

// The slow path: unwraps a line, splits it among its writers and hands each piece to a reader.
class Interpreter {
 public:
  struct Outcome {
    bool assert_line = false;
    // It was one whole assert and nothing else.
    bool one_assert = false;
    // Set if its like may also be counted unread. Valid until the next Read.
    const PlainAssert* plain = nullptr;
  };

  explicit Interpreter(Reading& reading) : reading_(reading) {}

  // Takes a raw line with no newline, and its marks.
  Outcome Read(std::string_view line, const Marks& marks);
  // Whether Read would do no more with such a line than note the ranks that its tags name.
  bool OnlyNamesRanks(std::string_view line, unsigned kinds) const;
  // Call it when there are no more whole lines for now.
  void Pause();
  // Reads what still waits for the rest of its line.
  void Finish();

  // Whether the next line matters even if it has no mark.
  bool attentive() const { return in_record() || IsWatching(reading_) || IsAtStart(reading_); }
  bool in_record() const { return !reading_.blocks.empty() || has_partial_record(); }
  bool has_partial_record() const {
    return !reading_.state.partial_stdout().empty() || !reading_.state.partial_stderr().empty();
  }

 private:
  void NameRank(const Origin& origin);
  void NameRanks(std::string_view line);
  // These four return whether there was an assert.
  bool ReadContainerRecord(const ContainerRecord& record);
  bool ReadUnwrapped(std::string_view line, const Marks* marks = nullptr);
  bool ReadPiece(Piece piece, const Marks& marks, std::string_view line);
  bool ReadAsserts(const Piece& piece);

  Reading& reading_;
  std::optional<PlainAssert> plain_;
};

}  // namespace firstfault
