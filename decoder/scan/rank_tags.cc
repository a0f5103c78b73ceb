#include "decoder/scan/rank_tags.h"

#include <algorithm>

#include "base/text.h"
#include "decoder/lines/prefixes.h"

namespace firstfault {

void AppendWithoutSeconds(std::string_view text, std::string& into) {
  for (std::size_t colon = text.find(':'); colon != kNowhere && colon + 5 < text.size();
       colon = text.find(':', colon + 1)) {
    if (text[colon + 3] != ':' || !IsDigit(text[colon + 1]) || !IsDigit(text[colon + 4])) continue;
    into += text.substr(0, colon + 4);
    text.remove_prefix(std::min(text.find_first_not_of("0123456789.", colon + 4), text.size()));
    break;
  }
  into += text;
}

bool RankTags::SeenBefore(std::string_view line) {
  constexpr std::size_t kMostHeads = 1 << 16;
  // As many as tell PyTorch's tag from torchrun's, even behind a colour code.
  constexpr std::size_t kBytesAfterTag = 10;
  std::size_t tag = line.find(kRankTag);
  if (tag == kNowhere) return true;
  for (std::size_t next = tag; next != kNowhere; next = line.find(kRankTag, tag + 1)) tag = next;
  const std::size_t end = std::min(line.find(']', tag), line.size());
  if (end > limits::kPrefixBytes) return false;

  const std::string_view after = line.substr(end, 2 + kBytesAfterTag);
  const auto plain = [](char c) { return c >= ' ' && c != '\\' && c != '['; };
  const bool simple = after.starts_with("]:") && std::ranges::all_of(after, plain);
  const bool global = simple && FollowsGlobalRank(after.substr(2));
  const std::string_view digits = line.substr(tag + kRankTag.size(), end - tag - kRankTag.size());
  const bool leading = tag == 0 && global && !digits.empty() && digits.size() < 8 &&
                       digits[0] != '0' && std::ranges::all_of(digits, IsDigit);
  // Two ranks show that a stream is shared, and more show nothing more.
  if (leading && leading_ranks_ >= 2) return true;

  head_.clear();
  AppendWithoutSeconds(line.substr(0, end), head_);
  if (simple) {
    head_ += global ? '+' : '-';
  } else {
    for (const char c : after) head_ += IsDigit(c) ? '0' : c;
  }
  if (heads_.contains(head_)) return true;
  if (heads_.size() == kMostHeads) heads_.clear();
  heads_.insert(head_);
  if (leading) ++leading_ranks_;
  return false;
}

}  // namespace firstfault
