#include "decoder/formats/thread_set.h"

#include <bit>

#include "base/text.h"

namespace firstfault {

Coordinates ParseCoordinates(std::string_view block, std::string_view thread) {
  Coordinates at{};
  for (const auto& [text, first] : {std::pair(block, 0), std::pair(thread, 3)}) {
    int axis = 0;
    for (const char c : text) {
      if (c == ',' && ++axis == 3) break;
      if (IsDigit(c)) at[first + axis] = at[first + axis] * 10 + (c - '0');
    }
  }
  return at;
}

ThreadSet::Key ThreadSet::KeyOf(const Coordinates& at) {
  return {at[0] | std::uint64_t{at[1]} << 32, (at[2] | std::uint64_t{at[3] / 64} << 32) ^
                                                  std::uint64_t{at[4]} << 16 ^
                                                  std::uint64_t{at[5]} << 58};
}

std::uint64_t* ThreadSet::Word(const Key& key, std::size_t& budget) {
  if (budget == 0 && !words_.empty()) {
    const auto word = words_.find(key);
    return word == words_.end() ? nullptr : &word->second;
  }
  const auto [word, added] = words_.try_emplace(key, 0);
  if (added && budget > 0) --budget;
  return &word->second;
}

std::uint32_t ThreadSet::Insert(std::span<const Coordinates> threads, std::size_t& budget) {
  std::uint32_t added = 0;
  // A warp's threads print together, so each word is looked up once for many.
  for (auto thread = threads.begin(); thread != threads.end();) {
    const Key key = KeyOf(*thread);
    std::uint64_t bits = 0;
    for (; thread != threads.end() && KeyOf(*thread) == key; ++thread)
      bits |= 1ULL << (*thread)[3] % 64;
    if (std::uint64_t* word = Word(key, budget)) {
      added += std::popcount(bits & ~*word);
      *word |= bits;
    }
  }
  return added;
}

std::vector<std::uint64_t> ThreadSet::Save() const {
  std::vector<std::uint64_t> saved;
  saved.reserve(3 * words_.size());
  for (const auto& [key, word] : words_) saved.insert(saved.end(), {key.first, key.second, word});
  return saved;
}

void ThreadSet::Restore(std::span<const std::uint64_t> saved, std::size_t& budget) {
  for (; saved.size() >= 3; saved = saved.subspan(3)) {
    if (std::uint64_t* word = Word({saved[0], saved[1]}, budget)) *word = saved[2];
  }
}

}  // namespace firstfault
