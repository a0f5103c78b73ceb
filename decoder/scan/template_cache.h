#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "decoder/records/assert_reader.h"
#include "decoder/scan/line_template.h"
#include "decoder/scan/template_match.h"

namespace firstfault {

// The templates of a log's assert lines. It holds pointers into the ledger, so it is cleared with
// each epoch.
class TemplateCache {
 public:
  // The template of the first line of `text`. `run` becomes the run that starts there.
  LineTemplate* Find(std::string_view text, TemplateMatch& run) const;
  // Invalidates the templates returned earlier.
  LineTemplate* Learn(std::string_view line, const PlainAssert& parsed);

  void Clear() { *this = {}; }

 private:
  absl::flat_hash_map<std::uint64_t, std::vector<std::unique_ptr<LineTemplate>>> by_head_;
  std::size_t bytes_ = 0;
};

}  // namespace firstfault
