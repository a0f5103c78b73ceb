#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>

#include "base/text.h"
#include "decoder/formats/shape_memo.h"

namespace firstfault {

// A view of a text that knows its shape: the text with every digit alike. Thousands of ranks, and
// the steps of one, print lines of the same few shapes, so each thread remembers what it has
// learned about them. A line is hashed once, however many questions are asked about its parts.
class Shaped {
 public:
  // A longer text shares its key with no other.
  static constexpr std::size_t kLongest = 2 << 10;

  // A bit for each test.
  struct Answers {
    std::uint32_t known = 0;
    std::uint32_t passed = 0;
  };

  template <std::convertible_to<std::string_view> Text>
  Shaped(const Text& text) : text_(text) {}

  operator std::string_view() const { return text_; }
  const std::string_view& operator*() const { return text_; }
  const std::string_view* operator->() const { return &text_; }

  // `part` lies within the text.
  Shaped Part(std::string_view part) const {
    if (part.size() == text_.size()) return {part, hash_, answers_};
    const std::uint64_t start = part.data() - text_.data();
    return {part, hash_ == 0 ? 0 : MemoKey{hash_}.With(start << 32 | part.size()).hash, {}};
  }
  // The same, with what Remembered gave for that part of an earlier line of this shape.
  Shaped Part(std::string_view part, Answers answers) const {
    return {part, Part(part).hash_, answers};
  }
  Shaped Trimmed() const { return Part(Trim(text_)); }

  MemoKey key() const {
    if (hash_ == 0) hash_ = Hash(text_);
    return {hash_, text_.size()};
  }

  // kTest(text), which must not tell one digit from another.
  template <bool (*kTest)(std::string_view)>
  bool Passes() const {
    if ((answers_.known & kBit<kTest>) == 0) Learn(kBit<kTest>, kTest);
    return (answers_.passed & kBit<kTest>) != 0;
  }
  // All that this thread has learned about the shape.
  Answers Remembered() const;

 private:
  Shaped(std::string_view text, std::uint64_t hash, Answers answers)
      : text_(text), hash_(hash), answers_(answers) {}

  static std::uint64_t Hash(std::string_view text);
  static std::uint32_t NewBit();
  template <bool (*)(std::string_view)>
  static inline const std::uint32_t kBit = NewBit();

  void Learn(std::uint32_t bit, bool (*test)(std::string_view)) const;

  std::string_view text_;
  mutable std::uint64_t hash_ = 0;
  mutable Answers answers_{};
};

}  // namespace firstfault
