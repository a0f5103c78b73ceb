#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "decoder/formats/origin_places.h"
#include "decoder/formats/shaped.h"

namespace firstfault {

// Starts both PyTorch's global rank and torchrun's `--role rank`, a local rank.
inline constexpr std::string_view kRankTag = "[rank";

// Whether "[rankN]:" is PyTorch's, judging by the text after it.
bool FollowsGlobalRank(std::string_view text);
// Whether it gives the same answer for all texts that start with these.
inline bool TwoBytesShowWhoseRank(char first, char second) {
  if (first == ' ') return absl::ascii_isalpha(second);
  const char level = first == '[' ? second : first;
  return level != 'I' && level != 'W' && level != 'E' && level != 'F';
}

// One writer's share of a line.
struct Piece {
  Piece(const OriginPlaces& places, const Shaped& line, std::string_view part)
      : origin(places.Read(line)), text(line.Part(part)) {}

  Origin origin;
  Shaped text;
  // Another writer's prefix ended it, so it goes on in a later line.
  bool interrupted = false;
};

// The pieces of a line, which must outlive them.
class Pieces {
 public:
  Pieces(const OriginPlaces& places, const Shaped& line, std::string_view part) {
    all.emplace_back(places, line, part);
  }
  Pieces(Pieces&&) = default;

  // Adds to the last piece's text. All texts together come to at most `most` bytes.
  void Extend(std::string_view more, std::size_t most);
  bool has_joined() const { return !joined_.empty(); }

  absl::InlinedVector<Piece, 1> all;

 private:
  // The texts that lie on both sides of a prefix.
  std::vector<char> joined_;
};

class Prefixes {
 public:
  // `templates` are values of TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE.
  static absl::StatusOr<Prefixes> Create(const std::vector<std::string>& templates);

  // How many bytes the stacked prefixes at the line's start take up.
  std::size_t SizeIn(std::string_view line) const { return HeadOf(line).size; }

  // Splits a clean line at carriage returns and at prefixes that landed inside it.
  Pieces Split(const Shaped& line) const;

 private:
  struct Rule {
    Layer layer;
    PrefixPattern pattern;
    bool lands_inside;
    bool (*allows)(std::string_view rest, const Origin& origin);
  };

  // The prefixes at a line's start.
  struct Head {
    OriginPlaces places;
    std::size_t size = 0;
    // FindStop of the text behind them.
    std::size_t stop = kNowhere;
  };

  // Removes the stacked prefixes from the front of `text`, which ends `line`.
  void Strip(std::string_view line, std::string_view& text, OriginPlaces& places,
             bool inside_line) const;
  bool StripOne(std::string_view line, std::string_view& text, OriginPlaces& places,
                bool inside_line, unsigned& layers_seen) const;
  bool LandsAt(std::string_view text, const Origin& origin) const;
  // Where a writer's text may end, or kNowhere.
  std::size_t FindStop(std::string_view text, const Origin& origin) const;
  Head HeadOf(std::string_view line) const;
  Pieces Split(const Shaped& line, const Head& head) const;
  Pieces SplitAtStops(std::string_view line, const Head& head) const;

  // The user's templates, and then the rows.
  std::vector<Rule> rules_;
  std::size_t templates_ = 0;
  // These have a bit for each row that is worth trying.
  std::array<std::uint64_t, 256> by_first_byte_{};
  std::array<std::uint64_t, 256> by_second_byte_{};
  std::uint64_t bare_names_ = 0;
  // It tells this one's answers from another's in a thread's memo.
  std::uint64_t number_ = 0;
  bool blind_to_digits_ = true;
};

}  // namespace firstfault
