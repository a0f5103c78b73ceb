#include "decoder/formats/shaped.h"

#include <xxhash.h>

#include <array>
#include <stdexcept>

#include "absl/numeric/int128.h"

namespace firstfault {
namespace {

Shaped::Answers& AnswersOf(MemoKey key) {
  thread_local ShapeMemo<Shaped::Answers, 3500> memo;
  return memo.Recall(key, [] { return Shaped::Answers(); });
}

}  // namespace

MemoKey MemoKey::Exact(std::string_view text) {
  return {XXH3_64bits(text.data(), text.size()), text.size()};
}

// As wyhash does it, but straight from the registers: XXH3 on a copy took twice as long.
std::uint64_t Shaped::Hash(std::string_view text) {
  const std::size_t size = text.size();
  if (size > kLongest) return MemoKey::Exact(text).hash;
  std::uint64_t hash = 0x9E3779B97F4A7C15U;
  const auto add = [&](Sixteen bytes) {
    const Sixteen values = bytes - '0';
    const auto [low, high] = std::bit_cast<std::array<std::uint64_t, 2>>(
        bytes - (values & std::bit_cast<Sixteen>(values < 10)));
    const std::uint64_t left = low ^ 0xD6E8FEB86659FD93U;
    const std::uint64_t right = high ^ hash;
    const absl::uint128 product = absl::uint128(left) * right;
    // The factors go in too, or one of 0 would erase all that came before.
    hash = (left + right) ^ absl::Uint128High64(product) ^ absl::Uint128Low64(product);
  };
  if (size < sizeof(Sixteen)) {
    std::array<char, sizeof(Sixteen)> padded{};
    text.copy(padded.data(), size);
    add(SixteenAt(padded.data()));
  } else {
    for (std::size_t at = 0; at < size - sizeof(Sixteen); at += sizeof(Sixteen))
      add(SixteenAt(&text[at]));
    add(SixteenAt(&text[size - sizeof(Sixteen)]));
  }
  return MemoKey{hash}.With(size).hash;
}

std::uint32_t Shaped::NewBit() {
  static std::uint32_t next = 1;
  if (next == 0) throw std::length_error("Shaped::Answers has no bit for another test");
  return std::exchange(next, next << 1);
}

Shaped::Answers Shaped::Remembered() const { return AnswersOf(key()); }

void Shaped::Learn(std::uint32_t bit, bool (*test)(std::string_view)) const {
  const auto take_in = [&](Answers more) {
    return answers_ = {answers_.known | more.known, answers_.passed | more.passed};
  };
  if ((take_in(Remembered()).known & bit) != 0) return;
  take_in({bit, test(text_) ? bit : 0});
  // Only now, since the test may have asked about other texts.
  Answers& all = AnswersOf(key());
  all = take_in(all);
}

}  // namespace firstfault
