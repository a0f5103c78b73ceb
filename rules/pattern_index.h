#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

struct hs_database;

namespace firstfault {

// Finds, in one pass over a text, the patterns that may match it. Vectorscan looks for the literals
// that each pattern requires, and the caller then tries those patterns alone with RE2.
class PatternIndex {
 public:
  // Several patterns may have one id.
  struct Entry {
    std::string pattern;
    std::uint32_t id;
  };
  // In rising order.
  using Ids = absl::InlinedVector<std::uint32_t, 8>;

  static void Add(std::uint32_t id, Ids& ids) {
    const auto place = std::ranges::lower_bound(ids, id);
    if (place == ids.end() || *place != id) ids.insert(place, id);
  }

  // Compiling takes longer than decoding most logs, so the build does it for the built-in rules.
  // `compiled` holds results of Serialize, of which one may be for these entries.
  static absl::StatusOr<PatternIndex> Create(std::span<const Entry> entries,
                                             std::span<const std::string_view> compiled);
  std::string Serialize() const;
  bool was_precompiled() const { return precompiled_; }

  // Calls `found` with an id and the end of its literal, from the text's start, until it returns
  // false. A pattern that needs no literal is found at each newline. `found` must not scan.
  void Scan(std::string_view text,
            absl::FunctionRef<bool(std::uint32_t id, std::size_t end)> found) const;
  Ids CandidatesIn(std::string_view line) const;

 private:
  std::string digest_;
  std::shared_ptr<hs_database> database_;
  // Tells a thread whether its scratch space has been sized for this database.
  std::uint64_t number_ = 0;
  bool precompiled_ = false;
  Ids in_every_line_;
};

}  // namespace firstfault
