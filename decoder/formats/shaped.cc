#include "decoder/formats/shaped.h"

#include <xxhash.h>

#include <array>
#include <cstring>
#include <stdexcept>

namespace firstfault {

MemoKey MemoKey::Exact(std::string_view text) {
  return {XXH3_64bits(text.data(), text.size()), text.size()};
}

std::uint64_t Shaped::Hash(std::string_view text) {
  const std::size_t size = text.size();
  if (size > kLongest) return MemoKey::Exact(text).hash;
  std::array<char, kLongest> shape;
  if (size < sizeof(Sixteen)) {
    for (std::size_t i = 0; i < size; ++i) shape[i] = IsDigit(text[i]) ? '0' : text[i];
    return XXH3_64bits(shape.data(), size);
  }
  const auto zero_digits = [&](std::size_t at) {
    const Sixteen bytes = SixteenAt(&text[at]);
    const Sixteen values = bytes - '0';
    const Sixteen zeroed = bytes - (values & std::bit_cast<Sixteen>(values < 10));
    std::memcpy(&shape[at], &zeroed, sizeof zeroed);
  };
  for (std::size_t at = 0; at < size - sizeof(Sixteen); at += sizeof(Sixteen)) zero_digits(at);
  zero_digits(size - sizeof(Sixteen));
  return XXH3_64bits(shape.data(), size);
}

std::uint32_t Shaped::NewBit() {
  static std::uint32_t next = 1;
  if (next == 0) throw std::length_error("Shaped::Answers has no bit for another test");
  return std::exchange(next, next << 1);
}

void Shaped::Learn(std::uint32_t bit, bool (*test)(std::string_view)) const {
  thread_local ShapeMemo<Answers, 3500> memo;
  const auto remembered = [&]() -> Answers& {
    return memo.Recall(key(), [&] { return answers_; });
  };
  if (answers_.known == 0) answers_ = remembered();
  if ((answers_.known & bit) != 0) return;
  const std::uint32_t passed = answers_.passed | (test(text_) ? bit : 0);
  // Only now, since the test may have asked about other texts.
  Answers& all = remembered();
  answers_ = all = {all.known | answers_.known | bit, all.passed | passed};
}

}  // namespace firstfault
