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
  // Returns how many of the threads are new. A new word takes one from `budget`; with none left,
  // only a set's first word is made, so the count stays a lower bound.
  std::uint32_t Insert(std::span<const Coordinates> threads, std::size_t& budget);

  std::vector<std::uint64_t> Save() const;
  void Restore(std::span<const std::uint64_t> saved, std::size_t& budget);

 private:
  // CUDA's limits on y and z keep real threads apart. Others may collide, and count as one.
  using Key = std::pair<std::uint64_t, std::uint64_t>;
  static Key KeyOf(const Coordinates& at);
  // Null if it is new and there is no budget.
  std::uint64_t* Word(const Key& key, std::size_t& budget);

  absl::flat_hash_map<Key, std::uint64_t> words_;
};

}  // namespace firstfault
