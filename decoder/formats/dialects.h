#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "decoder/formats/thread_set.h"
#include "firstfault/v1/model.pb.h"
#include "rules/pattern.h"

namespace firstfault {

// One thread's report.
struct AssertRecord {
  v1::Finding finding;
  std::optional<Coordinates> coordinates;
  bool warning = false;
  // These point into the parsed text.
  std::string_view before;
  std::string_view message;
};

struct ParsedAsserts {
  std::vector<AssertRecord> records;
  // What follows the last record.
  std::string_view rest;
  // Some of the text is unmistakably part of an assert, and cannot be read.
  bool torn = false;
  // `rest` may be the start or the end of a record that is split over lines.
  bool fragment = false;
};

// The one-line forms in which devices report asserts.
class Dialects {
 public:
  // Each of `custom` is an RE2 pattern with named groups: see docs/log-formats.md.
  static absl::StatusOr<Dialects> Create(const std::vector<std::string>& custom);

  // Patterns, of which a line with any part of an assert matches one. So does each of the device
  // library's.
  std::vector<std::string> signs() const;
  ParsedAsserts Parse(std::string_view text) const;

 private:
  struct Dialect {
    std::string name;
    // Empty for a custom one.
    std::vector<std::string_view> signs;
    Pattern pattern;
    unsigned traits;
  };
  struct Candidate {
    const Dialect* dialect;
    Pattern::Match match;
  };

  std::optional<Candidate> FindFirst(std::string_view text) const;

  std::vector<Dialect> dialects_;
};

}  // namespace firstfault
