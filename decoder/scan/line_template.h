#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "decoder/records/assert_reader.h"

namespace firstfault {

// An assert line that was parsed once, as fixed text around the numbers that differ between
// threads. TemplateMatch matches it with a few comparisons, no RE2 and no allocation.
class LineTemplate {
 public:
  static constexpr std::size_t kLongestSpacer = 96;

  // Fields below kSeconds are indices into Coordinates.
  enum : std::uint32_t { kSeconds = 6, kIgnored, kEnd };
  // Some fixed text, then a number.
  struct Step {
    std::uint32_t fixed_bytes;
    std::uint32_t field;
  };

  // Null if the numbers cannot be found in the raw line, which ends with its newline.
  static std::unique_ptr<LineTemplate> Learn(std::string_view line, const PlainAssert& parsed);

  // `lines`, which have no literal, came between two lines of this template. PyTorch's printf
  // leaves a blank one there.
  void NoteSpacer(std::string_view lines);
  const LineTemplate* spacer() const { return spacer_.get(); }

  const char* fixed() const { return fixed_.data(); }
  // The last one's field is kEnd.
  const Step* steps() const { return steps_.data(); }

  Ledger::Site& site() const { return *site_; }
  bool has_coordinates() const { return has_coordinates_; }
  // The line's own time, given the seconds on its clock.
  std::optional<Ledger::When> printed(std::uint32_t seconds) const {
    return minute_ ? std::optional(Ledger::When{minute_->seconds + seconds, minute_->zone_unknown})
                   : std::nullopt;
  }
  std::size_t bytes() const {
    return sizeof(LineTemplate) + fixed_.size() + steps_.size() * sizeof(Step);
  }

 private:
  // Where a field stands in a line.
  struct Span {
    std::size_t start;
    std::size_t end;
    std::uint32_t field;
  };

  static std::vector<Span> DigitRuns(std::string_view line, std::string_view part,
                                     std::uint32_t field);
  static bool AddCoordinateSpans(std::string_view line, const Coordinates& at,
                                 std::vector<Span>& spans);
  // False if the spans overlap.
  bool Cut(std::string_view line, std::vector<Span> spans);

  std::string fixed_;
  std::vector<Step> steps_;
  Ledger::Site* site_ = nullptr;
  bool has_coordinates_ = false;
  std::optional<Ledger::When> minute_;
  std::unique_ptr<LineTemplate> spacer_;
};

}  // namespace firstfault
