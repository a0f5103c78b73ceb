#pragma once

#include <re2/re2.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decoder/formats/shaped.h"

namespace firstfault {

// An RE2 pattern over bytes, since logs need not be UTF-8, whose groups are read by name. It is
// compiled at its first use, since compiling them all takes longer than decoding most logs.
class Pattern {
 public:
  static constexpr int kMaxGroups = 15;

  struct Name {
    std::string text;
    int group;
  };

  // Where a group lay in the text.
  struct Place {
    static constexpr std::uint32_t kAbsent = ~0U;
    std::uint32_t start = kAbsent;
    std::uint32_t size = 0;
  };
  // The first is the whole match's, and absent if there was none.
  using Places = std::array<Place, kMaxGroups + 1>;

  class Match {
   public:
    Match(std::span<const Name> names, const char* text, const Places& groups)
        : names_(names), text_(text), groups_(groups) {}

    std::string_view whole() const { return {text_ + groups_[0].start, groups_[0].size}; }
    // Of the first group of that name that took part, if any did.
    std::optional<std::string_view> Text(std::string_view name) const;
    std::optional<std::uint32_t> Number(std::string_view name) const;
    std::optional<std::int64_t> Signed(std::string_view name) const;

   private:
    std::span<const Name> names_;
    const char* text_;
    Places groups_;
  };

  explicit Pattern(std::string_view pattern);

  // Empty if the pattern is usable.
  std::string error() const;
  const RE2& regex() const { return *compiled().regex; }

  bool In(std::string_view text) const;
  bool Starts(std::string_view text) const;
  std::optional<Match> Find(std::string_view text) const { return Run(text, RE2::UNANCHORED); }
  std::optional<Match> AtStart(std::string_view text) const { return Run(text, RE2::ANCHOR_START); }
  // As In and Find, for lines that thousands of ranks print with only their numbers changed. Each
  // thread remembers its latest answers.
  bool InAgain(const Shaped& text) const;
  std::optional<Match> FindAgain(const Shaped& text) const;
  // The same for two texts only if this pattern treats them alike.
  MemoKey KeyOf(const Shaped& text) const;
  // It cannot tell one digit from another.
  bool blind_to_digits() const { return compiled().blind_to_digits; }

 private:
  struct Compiled {
    std::string source;
    std::once_flag once;
    std::optional<RE2> regex;
    std::vector<Name> names;
    std::uint64_t number = 0;
    bool blind_to_digits = false;
    std::atomic<bool> ready = false;
  };

  const Compiled& compiled() const {
    if (!compiled_->ready.load(std::memory_order_acquire)) Compile();
    return *compiled_;
  }
  void Compile() const;
  Places Locate(std::string_view text, RE2::Anchor anchor) const;
  std::optional<Match> MatchIn(std::string_view text, const Places& places) const;
  std::optional<Match> Run(std::string_view text, RE2::Anchor anchor) const {
    return MatchIn(text, Locate(text, anchor));
  }

  std::unique_ptr<Compiled> compiled_ = std::make_unique<Compiled>();
};

}  // namespace firstfault
