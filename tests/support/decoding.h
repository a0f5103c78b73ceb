#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "decoder/decoder.h"

namespace firstfault::testing {

std::shared_ptr<const Grammar> DefaultGrammar();

struct Decoding {
  Decoder::Path path = Decoder::Path::kFast;
  // Gives the size of each piece. All at once if unset.
  std::function<std::size_t()> next_size;
  // Takes the changes after each piece, as a live agent may.
  bool take_often = false;
};

// Every snapshot, in order.
std::vector<v1::Observation> Snapshots(std::string_view log, const Decoding& how);

// One for each id, by id.
std::vector<v1::Observation> Merged(const std::vector<v1::Observation>& snapshots);

// Equal observations have equal text.
std::string TextOf(const std::vector<v1::Observation>& observations);

}  // namespace firstfault::testing
