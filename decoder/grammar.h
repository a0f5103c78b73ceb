#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "decoder/fast/prefilter.h"
#include "decoder/formats/dialects.h"
#include "decoder/formats/prefixes.h"

namespace firstfault {

// Marks what `firstfault run` adds to a job's output, which quotes failures and is none itself.
inline constexpr std::string_view kOwnLinePrefix = "[firstfault] ";

struct GrammarOptions {
  // RE2 patterns with named groups.
  std::vector<std::string> dialects;
  // Values of TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE.
  std::vector<std::string> line_prefixes;
  // Keeps no line but the failure's own.
  bool no_context = false;
};

// The compiled patterns. It never changes, so any number of decoders and threads share one.
struct Grammar {
  static absl::StatusOr<std::shared_ptr<const Grammar>> Create(const GrammarOptions& options);

  // Whether `text` has a literal that marks more than a rank.
  bool MayHoldEvidence(std::string_view text) const;

  // The prefilter, and the words that show a job at work.
  const Prefilter& watchful() const;

  Dialects dialects;
  Prefixes prefixes;
  Prefilter prefilter;
  bool capture_context;
  mutable std::once_flag watchful_once = {};
  mutable std::optional<Prefilter> watchful_filter = {};
};

}  // namespace firstfault
