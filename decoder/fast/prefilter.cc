#include "decoder/fast/prefilter.h"

#include <strings.h>

#include <algorithm>
#include <bit>
#include <type_traits>
#include <utility>

#include "base/search.h"
#include "decoder/fast/instruction_set.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decoder/fast/prefilter.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace firstfault::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr std::size_t kWindow = Prefilter::kWindow;

#if HWY_TARGET != HWY_SCALAR

constexpr std::size_t kBlock = 64;
// Testing a block reads this far from its start.
constexpr std::size_t kReach = kBlock + kWindow;
constexpr std::size_t kReadAhead = 2560;
using Bytes = hn::CappedTag<std::uint8_t, kBlock>;

HWY_INLINE auto LanesAt(const char* at) {
  return hn::LoadU(Bytes(), reinterpret_cast<const std::uint8_t*>(at));
}

// A bit for each of a block's bytes that equals `byte`.
HWY_INLINE std::uint64_t Places(const char* block, std::uint8_t byte) {
  const Bytes d;
  std::uint64_t places = 0;
#pragma GCC unroll 4
  for (std::size_t lane = 0; lane < kBlock; lane += hn::Lanes(d)) {
    std::uint64_t bits = 0;
    hn::StoreMaskBits(d, hn::Eq(LanesAt(block + lane), hn::Set(d, byte)),
                      reinterpret_cast<std::uint8_t*>(&bits));
    places |= bits << lane;
  }
  return places;
}

// The blocks of a stretch of text that may hold a literal's start.
struct Suspects {
  static constexpr std::size_t kMostBlocks = 63;

  // A bit for each byte of each block. A vector's worth follows them.
  using Bits = std::array<std::uint64_t, kMostBlocks + kBlock / 8>;

  // No bucket lets the byte through.
  alignas(kBlock) Bits cleared;
  alignas(kBlock) Bits long_starts;
  std::size_t blocks;
  std::size_t newlines;
};

// Sift's time goes by its instructions, and one can load a byte straight into a vector. SSSE3 has
// no such instruction, and GCC's way round that is six times as slow.
using EightBytes =
    std::conditional_t<HWY_TARGET == HWY_SSSE3, std::array<std::uint8_t, 8>, Sixteen>;

// No branch here depends on the text: on a log with a rank's tag in every line, each would be
// mispredicted.
template <bool kAnchored>
HWY_NOINLINE void Sift(const Prefilter& filter, const char* text, std::size_t size,
                       Suspects& suspects) {
  const Bytes d;
  const auto table = [&](int i) HWY_ATTR { return hn::LoadDup128(d, filter.tables()[i].data()); };
  const auto t0 = table(0), t1 = table(1), t2 = table(2);
  const auto t3 = table(3), t4 = table(4), t5 = table(5);
  const auto allowed = [&](auto buckets, const char* at) HWY_ATTR {
    return hn::TableLookupBytes(buckets, hn::And(LanesAt(at), hn::Set(d, 15)));
  };
  // For a literal's first four bytes. Any byte may follow those, since a short one ends there.
  const auto allowed_ascii = [&](auto buckets, const char* at) HWY_ATTR {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
    // x86's shuffle uses the low four bits by itself, and gives 0 for a byte that is not ASCII.
    return hn::TableLookupBytesOr0(buckets, LanesAt(at));
#else
    return allowed(buckets, at);
#endif
  };

  static_assert(Suspects::kMostBlocks * kBlock / 16 < 256, "a lane's count fits in its byte");
  const WordTable::View words = filter.words();
  auto newlines = hn::Zero(d);
  const std::size_t blocks = (size + kBlock - 1) / kBlock;
#pragma GCC unroll 2
  for (std::size_t i = 0; i < blocks; ++i) {
    const char* block = text + i * kBlock;
    // A mapped file comes from memory, and the processor's own prefetching stops at each page.
    __builtin_prefetch(block + kReadAhead);
#pragma GCC unroll 4
    for (std::size_t lane = 0; lane < kBlock; lane += hn::Lanes(d)) {
      const char* at = block + lane;
      auto buckets = hn::And(hn::And(allowed_ascii(t0, at), allowed_ascii(t1, at + 1)),
                             hn::And(allowed_ascii(t2, at + 2), allowed_ascii(t3, at + 3)));
      if (!kAnchored) buckets = hn::And(buckets, hn::And(allowed(t4, at + 4), allowed(t5, at + 5)));
      newlines = hn::Sub(newlines, hn::VecFromMask(d, hn::Eq(LanesAt(at), hn::Set(d, '\n'))));
      hn::StoreMaskBits(d, hn::Eq(buckets, hn::Zero(d)),
                        reinterpret_cast<std::uint8_t*>(&suspects.cleared[i]) + lane / 8);
    }
    // The word that ends eight places covers a long literal that starts at any of them.
    EightBytes starts{};
#pragma GCC unroll 8
    for (std::size_t word = 0; word < kBlock / kWindow; ++word)
      starts[word] = words.StartsOf(block + (word + 1) * kWindow - 1);
    std::memcpy(&suspects.long_starts[i], &starts, sizeof(std::uint64_t));
  }
  std::fill_n(&suspects.cleared[blocks], kBlock / 8, ~0ULL);
  std::fill_n(&suspects.long_starts[blocks], kBlock / 8, 0);
  suspects.blocks = blocks;
  const hn::Repartition<std::uint64_t, Bytes> sums;
  suspects.newlines = hn::GetLane(hn::SumOfLanes(sums, hn::SumsOf8(newlines)));
}

// A bit for each block that may hold a literal's start.
HWY_INLINE std::uint64_t SuspectBlocks(const Suspects& suspects) {
  const hn::Repartition<std::uint64_t, Bytes> d;
  std::uint64_t blocks = 0;
  for (std::size_t i = 0; i < suspects.blocks; i += hn::Lanes(d)) {
    std::uint64_t bits = 0;
    const auto cleared =
        hn::AndNot(hn::Load(d, &suspects.long_starts[i]), hn::Load(d, &suspects.cleared[i]));
    hn::StoreMaskBits(d, hn::Ne(cleared, hn::Set(d, ~0ULL)),
                      reinterpret_cast<std::uint8_t*>(&bits));
    blocks |= bits << i;
  }
  return blocks;
}

// Lists the offsets at which a literal may be, and returns how many there are. Few are, and which
// ones is too hard to predict for a branch.
HWY_NOINLINE std::size_t Shortlist(const Prefilter& filter, const char* text,
                                   const Suspects& suspects, std::uint16_t* offsets) {
  std::size_t count = 0;
  for (std::uint64_t blocks = SuspectBlocks(suspects); blocks != 0; blocks &= blocks - 1) {
    const std::size_t i = std::countr_zero(blocks);
    const std::size_t block = i * kBlock;
    std::uint64_t starts = ~suspects.cleared[i] | suspects.long_starts[i];
    for (; starts != 0; starts &= starts - 1) {
      const std::size_t offset = block + std::countr_zero(starts);
      offsets[count] = offset;
      count += filter.MayStartWith(text + offset) ? 1 : 0;
    }
  }
  return count;
}

HWY_INLINE std::size_t NewlinesBefore(const char* text, std::size_t end) {
  std::size_t newlines = 0;
  for (; end >= kBlock; text += kBlock, end -= kBlock)
    newlines += std::popcount(Places(text, '\n'));
  return newlines + std::popcount(Places(text, '\n') & ((1ULL << end) - 1));
}

#endif

// Advances `hit` to the next literal, or to the end of `text`.
void Search(const Prefilter& filter, std::string_view text, Prefilter::Passes passes,
            [[maybe_unused]] const PassedTags* passed, Prefilter::Hit& hit) {
#if HWY_TARGET == HWY_SCALAR
  hit = filter.FindByBytes(text, hit.position, passes);
#else
  Suspects suspects;
  constexpr std::size_t kFirstStretch = 4 * kBlock;
  std::array<char, kFirstStretch + kReach> last;
  std::array<std::uint16_t, Suspects::kMostBlocks * kBlock> offsets;
  const std::size_t from = hit.position;
  // A hit wastes the rest of its stretch, so the stretches grow only while none comes.
  for (std::size_t most = kFirstStretch; hit.position < text.size();
       most = std::min(2 * most, offsets.size())) {
    const char* stretch = text.data() + hit.position;
    std::size_t size = text.size() - hit.position;
    if (size > kFirstStretch) {
      size = std::min(most, (size - kWindow) / kBlock * kBlock);
    } else {
      // The last blocks would reach past the text, so they are read from a copy.
      stretch = static_cast<const char*>(std::memcpy(last.data(), stretch, size));
      std::memset(&last[size], 0, kReach);
    }
    (filter.anchored() ? Sift<true> : Sift<false>)(filter, stretch, size, suspects);
    const std::size_t count = Shortlist(filter, stretch, suspects, offsets.data());
    for (const std::size_t offset : std::span(offsets).first(count)) {
      std::size_t position = hit.position + offset;
      if (passed != nullptr && passed->Has(text, position)) continue;
      const Literal* literal = filter.LiteralAt(text, from, position, stretch + offset);
      if (literal != nullptr &&
          (literal->kind == Literal::kEvidence || !passes(literal->kind, position))) {
        hit = {position, hit.newlines + NewlinesBefore(stretch, offset), literal};
        return;
      }
    }
    hit.position += size;
    hit.newlines += suspects.newlines;
  }
  hit.position = text.size();
#endif
}

}  // namespace firstfault::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace firstfault {
namespace {

// For each position, a bit for each value of the low four bits that is allowed there.
using Nibbles = std::array<std::uint16_t, Prefilter::kPositions>;

Nibbles With(Nibbles nibbles, std::string_view text) {
  for (std::size_t i = 0; i < nibbles.size(); ++i) {
    nibbles[i] |= i < text.size() ? 1 << (text[i] & 15) : 0xffff;
  }
  return nibbles;
}

// In proportion to how often random text passes.
double Looseness(const Nibbles& nibbles) {
  double product = 1;
  for (const std::uint16_t allowed : nibbles) product *= std::popcount(allowed);
  return product;
}

std::size_t AnchorOf(const Literal& literal, std::span<const std::string_view> anchors) {
  if (literal.kind != Literal::kEvidence) return 0;
  const bool is_long = literal.text.size() >= Prefilter::kLongBytes;
  for (const std::string_view anchor : anchors) {
    const std::size_t at = literal.text.find(anchor);
    if (at != kNowhere && is_long == (anchor.size() >= Prefilter::kLongBytes)) return at;
  }
  return 0;
}

}  // namespace

bool Literal::IsAt(std::string_view line, std::size_t position) const {
  const std::string_view rest = line.substr(position, text.size());
  const bool same = ignore_case ? rest.size() == text.size() &&
                                      strncasecmp(rest.data(), text.data(), rest.size()) == 0
                                : rest == text;
  return same && (unless_after.empty() || !line.substr(0, position).ends_with(unless_after));
}

Prefilter::Prefilter(std::vector<Literal> literals, std::span<const std::string_view> anchors)
    : literals_(std::move(literals)), anchored_(!anchors.empty()) {
  // A short literal loosens its bucket most, so those choose first.
  std::ranges::stable_sort(
      literals_, {}, [](const Literal& literal) { return std::min(literal.text.size(), kWindow); });
  std::array<Nibbles, 8> nibbles{};
  std::vector<std::string_view> long_ones;
  for (std::uint32_t i = 0; i < literals_.size(); ++i) {
    Head& head = heads_.emplace_back();
    head.anchor = AnchorOf(literals_[i], anchors);
    std::string_view text = std::string_view(literals_[i].text).substr(head.anchor);
    if (text.size() < sizeof(std::uint32_t)) {
      has_tiny_ = true;
      continue;
    }
    const std::size_t known = std::min(text.size(), kWindow);
    head.first = static_cast<char>(literals_[i].text[0] | 0x20);
    std::memcpy(&head.bytes, text.data(), known);
    std::memset(&head.mask, literals_[i].ignore_case ? 0xdf : 0xff, known);
    head.decides = literals_[i].text.size() == known && !literals_[i].ignore_case &&
                   literals_[i].unless_after.empty();
    tag_is_shared_ |=
        literals_[i].kind != Literal::kRank && strncasecmp(text.data(), "[ran", kAnchorBytes) == 0;
    head.next = std::exchange(starts_[SlotOf(text.data())], i + 1);
    if (text.size() >= kLongBytes && !literals_[i].ignore_case) {
      long_ones.push_back(text);
      continue;
    }
    if (anchored_) text = text.substr(0, kAnchorBytes);
    const auto best = std::ranges::min_element(nibbles, {}, [&](const Nibbles& bucket) {
      return Looseness(With(bucket, text)) - Looseness(bucket);
    });
    *best = With(*best, text);
  }
  words_ = WordTable(long_ones);
  for (std::size_t bucket = 0; bucket < nibbles.size(); ++bucket) {
    for (std::size_t i = 0; i < kPositions; ++i) {
      for (int nibble = 0; nibble < 16; ++nibble) {
        tables_[i][nibble] |= (nibbles[bucket][i] >> nibble & 1) << bucket;
      }
    }
  }
}

Prefilter::Hit Prefilter::FindByBytes(std::string_view text, std::size_t from,
                                      Passes passes) const {
  Hit hit{from, 0, nullptr};
  for (; hit.position < text.size(); hit.newlines += text[hit.position++] == '\n' ? 1 : 0) {
    // The tiny literals come first.
    for (std::size_t i = 0; i < literals_.size() && heads_[i + 1].mask == 0; ++i) {
      if (literals_[i].IsAt(text, hit.position)) return {hit.position, hit.newlines, &literals_[i]};
    }
    std::array<char, kWindow> bytes{};
    text.copy(bytes.data(), bytes.size(), hit.position);
    std::size_t start = hit.position;
    const Literal* literal = LiteralAt(text, from, start, bytes.data());
    if (literal != nullptr &&
        (literal->kind == Literal::kEvidence || !passes(literal->kind, start)))
      return {start, hit.newlines, literal};
  }
  return hit;
}

Prefilter::Hit Prefilter::Find(std::string_view text, std::size_t from, Passes passes,
                               const PassedTags* passed) const {
  if (has_tiny_) return FindByBytes(text, from, passes);
  Hit hit{from, 0, nullptr};
  FIRSTFAULT_DISPATCH(Search)(*this, text, passes, tag_is_shared_ ? nullptr : passed, hit);
  return hit;
}

bool Prefilter::InPlainly(std::string_view line) const {
  return std::ranges::any_of(literals_, [&](const Literal& literal) {
    const std::string_view start = literal.ignore_case ? std::string_view() : literal.text;
    for (std::size_t at = line.find(start); at < line.size(); at = line.find(start, at + 1)) {
      if (literal.IsAt(line, at)) return true;
    }
    return false;
  });
}

}  // namespace firstfault
#endif
