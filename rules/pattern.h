#pragma once

#include <re2/re2.h>

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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

  // It points into the text and into its pattern.
  class Match {
   public:
    std::string_view whole() const { return {groups_[0].data(), groups_[0].size()}; }
    // Of the first group of that name that took part, if any did.
    std::optional<std::string_view> Text(std::string_view name) const;
    std::optional<std::uint32_t> Number(std::string_view name) const;
    std::optional<std::int64_t> Signed(std::string_view name) const;

   private:
    friend Pattern;
    std::span<const Name> names_;
    std::array<re2::StringPiece, kMaxGroups + 1> groups_;
  };

  static RE2::Options Options();

  explicit Pattern(std::string_view pattern);

  // Empty if the pattern is usable.
  std::string error() const;
  const std::string& source() const { return compiled_->source; }
  const RE2& regex() const { return *compiled().regex; }
  std::span<const Name> names() const { return compiled().names; }

  bool In(std::string_view text) const;
  bool Starts(std::string_view text) const;
  std::optional<Match> Find(std::string_view text) const { return Run(text, RE2::UNANCHORED); }
  std::optional<Match> AtStart(std::string_view text) const { return Run(text, RE2::ANCHOR_START); }

 private:
  struct Compiled {
    std::string source;
    std::once_flag once;
    std::optional<RE2> regex;
    std::vector<Name> names;
  };

  const Compiled& compiled() const;
  std::optional<Match> Run(std::string_view text, RE2::Anchor anchor) const;

  std::unique_ptr<Compiled> compiled_ = std::make_unique<Compiled>();
};

}  // namespace firstfault
