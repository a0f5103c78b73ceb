#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "absl/time/time.h"
#include "firstfault/v1/model.pb.h"
#include "report/thresholds.h"

// "First" means first printed: by the log's own timestamps, else by the time a live agent read the
// line, else by position in one file.
namespace firstfault {

// When the line was printed, on a clock that other hosts share.
std::optional<absl::Time> PreciseTime(const v1::Sighting& seen);

// The precise time, else the best bound on it, else the infinite future.
absl::Time RoughTime(const v1::Sighting& seen);

// A total order, for picking the earliest of one process's lines.
bool Earlier(const v1::Sighting& a, const v1::Sighting& b);

// What a set of sightings can be compared by.
enum class Clock { kShared, kLocal, kPosition, kRough, kNone };
Clock ClockOf(std::span<const v1::Sighting* const> sightings);
absl::Time TimeOn(Clock clock, const v1::Sighting& seen);

// `seen_of` gives an item's sighting. Items that cannot be told apart keep their order.
template <class Item, class SeenOf>
Clock SortEarliestFirst(std::vector<Item>& items, SeenOf seen_of) {
  std::vector<const v1::Sighting*> sightings;
  sightings.reserve(items.size());
  for (const Item& item : items) sightings.push_back(&seen_of(item));
  const Clock clock = ClockOf(sightings);

  std::vector<std::tuple<absl::Time, std::string_view, std::uint32_t, std::size_t>> keys;
  keys.reserve(items.size());
  for (const v1::Sighting* seen : sightings) {
    keys.emplace_back(TimeOn(clock, *seen), seen->path(), seen->line(), keys.size());
  }
  std::sort(keys.begin(), keys.end());
  std::vector<Item> sorted;
  sorted.reserve(items.size());
  for (const auto& key : keys) sorted.push_back(std::move(items[std::get<3>(key)]));
  items = std::move(sorted);
  return clock;
}

}  // namespace firstfault
