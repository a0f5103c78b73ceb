#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "decoder/interpreter.h"
#include "decoder/text.h"

namespace firstfault {

// An assert line that was parsed once, as fixed text around the numbers that differ between
// threads. Matching it takes a few comparisons, no RE2 and no allocation.
class Shape {
 public:
  struct Fields {
    Coordinates coordinates{};
    std::uint32_t seconds = 0;
  };

  // Null if the numbers cannot be found in the raw line, which ends with its newline.
  static std::unique_ptr<Shape> Learn(std::string_view line,
                                      const Interpreter::PlainAssert& parsed);

  // `lines`, which have no literal, came between two lines of this shape. PyTorch's printf leaves a
  // blank one there.
  void NoteSpacer(std::string_view lines);
  const Shape* spacer() const { return spacer_.get(); }

  // The length of the line with which `text` starts, if it has this shape, else 0. `text` ends
  // with a newline.
  std::size_t Match(std::string_view text, Fields& fields) const {
    const char* at = text.data();
    const char* const end = at + text.size();
    const char* fixed = fixed_.data();
    for (const Step& step : steps_) {
      if (static_cast<std::size_t>(end - at) < step.fixed_bytes ||
          !Equal(at, fixed, step.fixed_bytes))
        return 0;
      at += step.fixed_bytes;
      fixed += step.fixed_bytes;
      if (step.field == kEnd) break;
      const char* const digits = at;
      std::uint32_t number = 0;
      for (; IsDigit(*at); ++at) number = number * 10 + (*at - '0');
      if (at == digits) return 0;
      if (step.field < kSeconds) {
        fields.coordinates[step.field] = number;
      } else if (step.field == kSeconds) {
        if (at - digits != 2 || number > 59) return 0;
        fields.seconds = number;
      }
    }
    return at - text.data();
  }

  Ledger::Site& site() const { return *site_; }
  bool has_coordinates() const { return has_coordinates_; }
  // The line's own time, given Fields::seconds.
  std::optional<Ledger::When> printed(std::uint32_t seconds) const {
    return minute_ ? std::optional(Ledger::When{minute_->seconds + seconds, minute_->zone_unknown})
                   : std::nullopt;
  }
  std::size_t bytes() const { return sizeof(Shape) + fixed_.size() + steps_.size() * sizeof(Step); }

 private:
  // Fields below kSeconds are indices into Coordinates.
  enum : std::uint32_t { kSeconds = 6, kIgnored, kEnd };
  struct Step {
    std::uint32_t fixed_bytes;
    std::uint32_t field;
  };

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

  static bool Equal(const char* a, const char* b, std::size_t size) {
    if (size == 1) return *a == *b;
    if (size < 16 || size > 48) return std::memcmp(a, b, size) == 0;
    // Comparisons of a fixed size are inlined, and most of a line's parts are this short.
    return std::memcmp(a, b, 16) == 0 && std::memcmp(a + size / 2 - 8, b + size / 2 - 8, 16) == 0 &&
           std::memcmp(a + size - 16, b + size - 16, 16) == 0;
  }

  std::string fixed_;
  std::vector<Step> steps_;
  Ledger::Site* site_ = nullptr;
  bool has_coordinates_ = false;
  std::optional<Ledger::When> minute_;
  std::unique_ptr<Shape> spacer_;
};

// What the fast path knows. It holds pointers into the ledger, so it is cleared with each epoch.
class Shapes {
 public:
  Shape* Find(std::string_view line, Shape::Fields& fields) const;
  // Invalidates the shapes returned earlier.
  Shape* Learn(std::string_view line, const Interpreter::PlainAssert& parsed);

  // Whether the "[rank" at `tag` in `line` was seen before behind the same prefixes, and so can
  // name no new rank. If not, it is taken to be seen now.
  bool RankSeenBefore(std::string_view line, std::size_t tag);

  void Clear();

 private:
  absl::flat_hash_map<std::uint64_t, std::vector<std::unique_ptr<Shape>>> by_head_;
  absl::flat_hash_set<std::uint64_t> rank_heads_;
  std::size_t bytes_ = 0;
};

}  // namespace firstfault
