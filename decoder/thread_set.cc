#include "decoder/thread_set.h"

#include "decoder/text.h"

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

bool ThreadSet::Select(const Key& key, std::size_t& budget) {
  auto word = words_.find(key);
  if (word == words_.end()) {
    if (budget == 0 && !words_.empty()) return false;
    if (budget > 0) --budget;
    word = words_.emplace(key, 0).first;
  }
  last_key_ = key;
  last_word_ = &word->second;
  return true;
}

std::vector<std::uint64_t> ThreadSet::Save() const {
  std::vector<std::uint64_t> saved;
  saved.reserve(3 * words_.size());
  for (const auto& [key, word] : words_) saved.insert(saved.end(), {key.first, key.second, word});
  return saved;
}

void ThreadSet::Restore(std::span<const std::uint64_t> saved, std::size_t& budget) {
  for (; saved.size() >= 3; saved = saved.subspan(3)) {
    if (Select({saved[0], saved[1]}, budget)) *last_word_ = saved[2];
  }
}

}  // namespace firstfault
