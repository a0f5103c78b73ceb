#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "decoder/lines/origin.h"
#include "rules/pattern.h"

namespace firstfault {

// Starts both PyTorch's global rank and torchrun's `--role rank`, a local rank.
inline constexpr std::string_view kRankTag = "[rank";

// Whether "[rankN]:" is PyTorch's, judging by the text after it.
bool FollowsGlobalRank(std::string_view text);

// One writer's share of a line.
struct Piece {
  Piece(const OriginPlaces& places, std::string_view line, std::string_view part)
      : origin(places, line), text(part) {}

  Origin origin;
  std::string_view text;
  // Another writer's prefix ended it, so it goes on in a later line.
  bool interrupted = false;
};

// The pieces of a line, which must outlive them.
class Pieces {
 public:
  Pieces() = default;
  Pieces(const Pieces&) = delete;
  Pieces& operator=(const Pieces&) = delete;

  // Adds to the last piece's text. All texts together come to at most `most` bytes.
  void Extend(std::string_view more, std::size_t most);

  absl::InlinedVector<Piece, 1> all;

 private:
  // The texts that lie on both sides of a prefix.
  std::vector<char> joined_;
};

class Prefixes {
 public:
  // `templates` are values of TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE.
  static absl::StatusOr<Prefixes> Create(const std::vector<std::string>& templates);

  // Splits a clean line at carriage returns, and at prefixes that landed inside it.
  void Split(std::string_view line, Pieces& result) const;
  // How many bytes at the start of a clean line are prefixes.
  std::size_t HeadSize(std::string_view line) const;

 private:
  struct Rule {
    Layer layer;
    std::string_view holds;
    Pattern pattern;
    bool lands_inside;
    bool (*allows)(std::string_view rest, const Origin& origin);
  };

  // Removes the stacked prefixes from the front of `text`, which ends `line`.
  void Strip(std::string_view line, std::string_view& text, OriginPlaces& places,
             bool inside_line) const;
  bool StripOne(std::string_view line, std::string_view& text, OriginPlaces& places,
                bool inside_line, unsigned& layers_seen) const;
  bool LandsAt(std::string_view text, const Origin& origin) const;
  // Where a writer's text may end, or kNowhere.
  std::size_t FindStop(std::string_view text, const Origin& origin) const;

  // The user's templates, and then the rows.
  std::vector<Rule> rules_;
  std::size_t templates_ = 0;
  // These have a bit for each row that is worth trying.
  std::array<std::uint64_t, 256> by_first_byte_{};
  std::array<std::uint64_t, 256> by_second_byte_{};
  std::uint64_t bare_names_ = 0;
};

}  // namespace firstfault
