#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "decoder/fast/prefilter.h"
#include "decoder/fold/thread_set.h"
#include "decoder/formats/pattern.h"
#include "firstfault/v1/model.pb.h"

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

  std::vector<Literal> literals() const;
  // A torn line has one of the literals too, and so has each of the device library's.
  bool MayBeIn(std::string_view text) const { return filter_->Find(text, 0).literal != nullptr; }
  // Whether that is the same for all texts of one shape.
  bool blind_to_digits() const { return blind_to_digits_; }
  ParsedAsserts Parse(std::string_view text) const;

 private:
  struct Dialect {
    std::string name;
    std::vector<Literal> literals;
    Pattern pattern;
    unsigned traits;
  };
  struct Candidate {
    const Dialect* dialect;
    Pattern::Match match;
  };

  std::optional<Candidate> FindFirst(std::string_view text) const;

  std::vector<Dialect> dialects_;
  std::shared_ptr<const Prefilter> filter_;
  bool blind_to_digits_ = true;
};

}  // namespace firstfault
