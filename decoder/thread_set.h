#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace firstfault {

// Block x, y, z, then thread x, y, z.
using Coordinates = std::array<std::uint32_t, 6>;

// From "1,2,3" twice. Missing numbers are 0.
Coordinates ParseCoordinates(std::string_view block, std::string_view thread);

// The threads that reached a site, as a bit each in words of 64 neighbours.
class ThreadSet {
 public:
  // Whether the thread is new. A new word takes one from `budget`; with none left, only a set's
  // first word is made, so the count stays a lower bound.
  bool Insert(const Coordinates& at, std::size_t& budget) {
    const Key key{at[0] | std::uint64_t{at[1]} << 32, (at[2] | std::uint64_t{at[3] / 64} << 32) ^
                                                          std::uint64_t{at[4]} << 16 ^
                                                          std::uint64_t{at[5]} << 58};
    if ((last_word_ == nullptr || key != last_key_) && !Select(key, budget)) return false;
    const std::uint64_t bit = 1ULL << at[3] % 64;
    const bool added = (*last_word_ & bit) == 0;
    *last_word_ |= bit;
    return added;
  }

  std::vector<std::uint64_t> Save() const;
  void Restore(std::span<const std::uint64_t> saved, std::size_t& budget);

 private:
  // CUDA's limits on y and z keep real threads apart. Others may collide, and count as one.
  using Key = std::pair<std::uint64_t, std::uint64_t>;
  bool Select(const Key& key, std::size_t& budget);

  absl::flat_hash_map<Key, std::uint64_t> words_;
  Key last_key_;
  std::uint64_t* last_word_ = nullptr;
};

}  // namespace firstfault
