#include "decoder/fast/template_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "decoder/formats/clean_line.h"

namespace firstfault {
namespace {

constexpr std::size_t kMostBytes = 12 << 20;
constexpr std::size_t kMostPerHead = 16;
constexpr std::size_t kMostRankHeads = 1 << 18;
constexpr std::size_t kMostRankDigits = 5;
constexpr std::size_t kHeadWithoutCoordinates = 64;
constexpr std::size_t kBytesAfterRank = TemplateCache::kBytesAfterRank;

// Colour codes, NULs, no-break spaces, the escapes in Docker's records and Ray's note of repeats.
bool MayChangeWhenCleaned(std::string_view raw) {
  const auto changes = [](char c) { return c == '\x1b' || c == '\0' || c == '\xC2' || c == '\\'; };
  return std::ranges::any_of(raw, changes) || Contains(raw, " [re");
}

// A quick test that the first few bytes neither end the line nor may change.
bool StartsPlainly(std::string_view rest) {
  static constexpr auto kSpecial = [] {
    std::array<bool, 256> special{};
    for (const char c : {'\x1b', '\0', '\xC2', '\\', '\n', '\r'})
      special[static_cast<unsigned char>(c)] = true;
    return special;
  }();
  if (rest.size() < kBytesAfterRank) return false;
  bool special = false;
#pragma GCC unroll 10
  for (std::size_t i = 0; i < kBytesAfterRank; ++i)
    special |= kSpecial[static_cast<unsigned char>(rest[i])];
  return !special && !Contains(rest.substr(0, kBytesAfterRank), " [re");
}

// Where the seconds of the first "HH:MM:SS" start, or npos.
std::size_t FindSeconds(std::string_view text) {
  for (std::size_t colon = text.find(':');
       colon != std::string_view::npos && colon + 5 < text.size();
       colon = text.find(':', colon + 1)) {
    if (text[colon + 3] == ':' && IsDigit(text[colon + 1]) && IsDigit(text[colon + 2]) &&
        IsDigit(text[colon + 4]) && IsDigit(text[colon + 5])) {
      return colon + 4;
    }
  }
  return std::string_view::npos;
}

// Of the text apart from a timestamp's seconds.
std::uint64_t HashHead(std::string_view head, std::uint64_t seed) {
  constexpr std::size_t kTimeAndTag = 14;
  if (std::size_t at = head.size() < kTimeAndTag ? kNowhere : FindSeconds(head); at != kNowhere) {
    seed = XXH3_64bits_withSeed(head.data(), at, seed);
    while (at < head.size() && (IsDigit(head[at]) || head[at] == '.')) ++at;
    head.remove_prefix(at);
  }
  return XXH3_64bits_withSeed(head.data(), head.size(), seed);
}

std::uint64_t HashAssertHead(std::string_view line) {
  // '[' is much rarer in these lines than any letter.
  for (std::size_t at = line.find('[', 8); at != std::string_view::npos;
       at = line.find('[', at + 1)) {
    if (line[at - 1] == ' ' && line[at - 2] == ':') return HashHead(line.substr(0, at), 0);
  }
  return HashHead(line.substr(0, kHeadWithoutCoordinates), 0);
}

}  // namespace

LineTemplate* TemplateCache::Find(std::string_view text, TemplateMatch& run) const {
  const std::string_view line = text.substr(0, text.find('\n') + 1);
  const auto bucket = by_head_.empty() ? by_head_.end() : by_head_.find(HashAssertHead(line));
  if (bucket == by_head_.end()) return nullptr;
  for (auto form = bucket->second.rbegin(); form != bucket->second.rend(); ++form) {
    if (run.Match(**form, text)) return form->get();
  }
  return nullptr;
}

LineTemplate* TemplateCache::Learn(std::string_view line, const PlainAssert& parsed) {
  std::unique_ptr<LineTemplate> form = LineTemplate::Learn(line, parsed);
  if (form == nullptr) return nullptr;
  if (bytes_ > kMostBytes) Clear();
  auto& bucket = by_head_[HashAssertHead(line)];
  if (bucket.size() == kMostPerHead) {
    bytes_ -= bucket.front()->bytes();
    bucket.erase(bucket.begin());
  }
  bytes_ += form->bytes();
  return bucket.emplace_back(std::move(form)).get();
}

bool TemplateCache::RankSeenBefore(std::string_view text, std::size_t start, std::size_t tag) {
  const std::string_view line(&text[start], text.size() - start);
  const std::size_t digits = tag - start + kRankTag.size();
  std::size_t end = digits;
  // The leading 1 tells 03 from 3.
  std::size_t number = 1;
  for (; IsDigit(line[end]); ++end) number = number * 10 + (line[end] - '0');
  // Cleaning may bring the rest of the prefix to light.
  if (line[end] != ']') return !MayChangeWhenCleaned(line.substr(end, 1));
  if (line[end + 1] != ':') return false;
  std::string_view after = line.substr(end + 2);
  // Neighbouring lines mostly start alike.
  if (!last_after_ || after.size() < kBytesAfterRank ||
      std::memcmp(after.data(), last_after_->data(), kBytesAfterRank) != 0) {
    const bool plain = StartsPlainly(after);
    if (!plain) {
      after = WithoutReturns(after.substr(0, after.find('\n')));
      if (MayChangeWhenCleaned(after.substr(0, kBytesAfterRank))) return false;
    }
    last_after_.reset();
    if (plain) std::memcpy(last_after_.emplace().data(), after.data(), kBytesAfterRank);
    last_global_ = FollowsGlobalRank(after);
  }
  const std::size_t global = last_global_ ? 1 : 0;
  if (tag == start && end - digits <= kMostRankDigits) {
    const std::size_t slot = 2 * number + global;
    if (slot >= leading_ranks_.size()) leading_ranks_.resize(2 * slot);
    if (std::exchange(leading_ranks_[slot], 1) == 0) return false;
    if (last_after_ && TwoBytesShowWhoseRank(after[0], after[1])) {
      if (passed_tags_ == nullptr) passed_tags_ = std::make_unique<PassedTags>();
      passed_tags_->Add(text, tag);
    }
    return true;
  }
  const std::uint64_t head = HashHead(line.substr(0, end), global);
  std::uint64_t& recent = recent_heads_[head % recent_heads_.size()];
  if (std::exchange(recent, head) == head) return true;
  if (rank_heads_.size() == kMostRankHeads) rank_heads_.clear();
  return !rank_heads_.insert(head).second;
}

void TemplateCache::Clear() {
  // A search that starts without these goes without them to its end.
  std::unique_ptr<PassedTags> tags = std::move(passed_tags_);
  *this = TemplateCache();
  if (tags != nullptr) *(passed_tags_ = std::move(tags)) = {};
}

}  // namespace firstfault
