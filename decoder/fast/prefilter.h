#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "decoder/fast/passed_tags.h"
#include "decoder/fast/word_table.h"

namespace firstfault {

// Text that makes a line worth parsing. Its first bytes do the filtering, so they should be rare,
// and must be ASCII. One of kLongBytes or more costs the search next to nothing.
struct Literal {
  // Only the first is a sign of failure. The others yield to one that starts where they do.
  enum Kind : std::uint8_t { kEvidence, kRank, kActivity };

  std::string text;
  bool ignore_case = false;
  std::string unless_after;
  Kind kind = kEvidence;

  bool IsAt(std::string_view line, std::size_t position) const;
};

// Searches for many literals at once, and counts the lines that it passes.
//
// Short literals share eight buckets. For each of six positions, a table gives the buckets that
// allow a byte's low four bits there, so one shuffle tests a vector of bytes at one position. That
// lets too much through beyond some thirty literals. So long literals go into a WordTable.
//
// Four positions are a quarter faster, and enough if the short literals have few anchors between
// them: four bytes, such as "rror", by which the search finds each literal that holds them. A long
// literal is found by its first kLongBytes, unless it holds an anchor of that size.
class Prefilter {
 public:
  static constexpr std::size_t kWindow = WordTable::kWord;
  static constexpr std::size_t kLongBytes = WordTable::kShortest;
  static constexpr std::size_t kPositions = 6;
  static constexpr std::size_t kAnchorBytes = 4;
  using Tables = std::array<std::array<std::uint8_t, 16>, kPositions>;

  struct Hit {
    std::size_t position;  // text.size() if there is none.
    std::size_t newlines;  // Between `from` and `position`.
    const Literal* literal;
  };

  // An empty literal is in every line. With `anchors`, literals that overlap may be found out of
  // order.
  explicit Prefilter(std::vector<Literal> literals, std::span<const std::string_view> anchors = {});

  // Whether to pass over a literal that is no evidence, at this position. Some logs have one on
  // every line, and the search would be slow if it started again for each.
  using Passes = absl::FunctionRef<bool(Literal::Kind, std::size_t)>;
  Hit Find(std::string_view text, std::size_t from, Passes passes,
           const PassedTags* passed = nullptr) const;
  Hit Find(std::string_view text, std::size_t from) const {
    return Find(text, from, [](Literal::Kind, std::size_t) { return false; });
  }

  // The same answer with no vectors.
  Hit FindByBytes(std::string_view text, std::size_t from, Passes passes) const;
  // The same answer with no tables, to hold Find to.
  bool InPlainly(std::string_view line) const;

  const std::vector<Literal>& literals() const { return literals_; }
  const Tables& tables() const { return tables_; }
  bool anchored() const { return anchored_; }
  WordTable::View words() const { return words_.view(); }
  // A quick test of four whole bytes, which turns away most of what the tables let through.
  bool MayStartWith(const char* bytes) const { return starts_[SlotOf(bytes)] != 0; }
  // The literal whose anchor is at `position`, which becomes its start. `bytes` are the eight
  // there, with any padding past the text's end.
  const Literal* LiteralAt(std::string_view text, std::size_t from, std::size_t& position,
                           const char* bytes) const {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    const Literal* found = nullptr;
    for (std::uint32_t i = starts_[SlotOf(bytes)]; i != 0; i = heads_[i].next) {
      const Head& head = heads_[i];
      if (((word ^ head.bytes) & head.mask) != 0 || position < from + head.anchor) continue;
      const std::size_t start = position - head.anchor;
      if (head.anchor > 0 && (text[start] | 0x20) != head.first) continue;
      const Literal& literal = literals_[i - 1];
      if (start + literal.text.size() > text.size()) continue;
      if (!head.decides && !literal.IsAt(text, start)) continue;
      found = &literal;
      if (literal.kind != Literal::kEvidence) continue;
      position = start;
      break;
    }
    return found;
  }

 private:
  static constexpr int kSlotBits = 13;
  static std::uint32_t SlotOf(const char* bytes) {
    std::uint32_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    // The same for either case of a letter.
    return (word | 0x20202020U) * 0x9E3779B1U >> (32 - kSlotBits);
  }

  // Eight bytes of a literal from its anchor on, and the next literal of the same slot.
  struct Head {
    std::uint64_t bytes = 0;
    // The bits of `bytes` that text must share.
    std::uint64_t mask = 0;
    std::uint32_t next = 0;
    std::uint8_t anchor = 0;
    // The literal's first byte, in either case.
    char first = 0;
    // Nothing else needs comparing.
    bool decides = false;
  };

  std::vector<Literal> literals_;
  // One for each literal. Their numbers start at 1, so that 0 can end a list.
  std::vector<Head> heads_{1};
  std::array<std::uint16_t, 1U << kSlotBits> starts_{};
  // Some literal has under four bytes, so no table can find it.
  bool has_tiny_ = false;
  bool anchored_ = false;
  // Another literal starts as a rank's tag does, so no tag can be passed unread.
  bool tag_is_shared_ = false;
  Tables tables_{};
  WordTable words_;
};

}  // namespace firstfault
