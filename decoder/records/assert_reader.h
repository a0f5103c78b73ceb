#pragma once

#include <optional>
#include <string>

#include "decoder/records/reading.h"

namespace firstfault {

// A line that was one whole assert record and nothing else, so that its like can be counted without
// being parsed.
struct PlainAssert {
  Ledger::Site* site;
  std::optional<Coordinates> coordinates;
  std::string message;
  std::optional<Ledger::When> printed;
};

// Reads the assert lines in one piece: whole, split over lines, or the device library's.
class AssertReader {
 public:
  explicit AssertReader(Reading& reading) : reading_(reading) {}

  // Call it once. Returns whether the piece held an assert, whole or not.
  bool Read(const Piece& piece);
  std::optional<PlainAssert> plain() const { return events_ == 1 ? plain_ : std::nullopt; }

 private:
  bool ContinueFragment(const Piece& piece, const ParsedAsserts& alone);
  std::string WithWrappedStart(const Piece& piece) const;
  void Record(const Origin& labelled, ParsedAsserts& parsed, bool cut_short);
  void ReadDeviceLines(const Origin& origin, std::string_view& text);

  Reading& reading_;
  std::optional<PlainAssert> plain_;
  int events_ = 0;
};

}  // namespace firstfault
