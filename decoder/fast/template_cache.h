#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "decoder/fast/line_template.h"
#include "decoder/fast/passed_tags.h"
#include "decoder/fast/template_match.h"
#include "decoder/read/assert_reader.h"

namespace firstfault {

// What the fast path knows. It holds pointers into the ledger, so it is cleared with each epoch.
class TemplateCache {
 public:
  // As many as FollowsGlobalRank looks at, and the start of Ray's note behind them.
  static constexpr std::size_t kBytesAfterRank = 10;

  // The template of the first line of `text`. `run` becomes the run that starts there.
  LineTemplate* Find(std::string_view text, TemplateMatch& run) const;
  // Invalidates the templates returned earlier.
  LineTemplate* Learn(std::string_view line, const PlainAssert& parsed);

  // Whether the "[rank" at `tag`, in the line at `start`, was seen before behind the same prefixes,
  // and so can name no new rank. If not, it is taken to be seen now.
  bool RankSeenBefore(std::string_view text, std::size_t start, std::size_t tag);
  // Some of those, which need no asking.
  const PassedTags* passed_tags() const { return passed_tags_.get(); }

  void Clear();

 private:
  absl::flat_hash_map<std::uint64_t, std::vector<std::unique_ptr<LineTemplate>>> by_head_;
  // The tags that began their lines, by number, and hashes of the rest with what came before them.
  std::vector<std::uint8_t> leading_ranks_;
  std::unique_ptr<PassedTags> passed_tags_;
  absl::flat_hash_set<std::uint64_t> rank_heads_;
  std::array<std::uint64_t, 64> recent_heads_{};
  // What followed the last tag, if it was plain, and whether that made the tag PyTorch's.
  std::optional<std::array<char, kBytesAfterRank>> last_after_;
  bool last_global_ = false;
  std::size_t bytes_ = 0;
};

}  // namespace firstfault
