#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "decoder/decoder.h"
#include "firstfault/v1/report.pb.h"

namespace firstfault::testing {

std::shared_ptr<const Grammar> DefaultGrammar();

struct Decoding {
  Decoder::Path path = Decoder::Path::kFast;
  // Gives the size of each piece. All at once if unset.
  std::function<std::size_t()> next_size;
  // Takes the changes after each piece, as a live agent may.
  bool take_often = false;
  // Goes on from the saved state after each piece, as an agent does that was restarted.
  bool restart_often = false;
  std::shared_ptr<const Grammar> grammar = DefaultGrammar();
};

// As a log names them, so that a file's work and its evidence have different ids.
std::vector<v1::Observation> WithSources(std::vector<v1::Observation> snapshots);

// Every snapshot, in order.
std::vector<v1::Observation> Snapshots(std::string_view log, const Decoding& how);

v1::JobReport ReportOn(std::string_view log, const Decoding& how = {});

// One for each id, by id.
std::vector<v1::Observation> Merged(const std::vector<v1::Observation>& snapshots);

// Equal observations have equal text. Blank ones, and how far a work's snapshot reaches, depend on
// where the reading paused, and are left out.
std::string TextOf(const std::vector<v1::Observation>& observations);

}  // namespace firstfault::testing
