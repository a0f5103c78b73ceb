#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "decoder/formats/dialects.h"
#include "decoder/formats/named_numbers.h"
#include "decoder/lines/prefixes.h"
#include "rules/pattern_index.h"
#include "rules/rule_set.h"
#include "rules/secrets.h"

namespace firstfault {

// Marks what `firstfault run` adds to a job's output, which quotes failures and is none itself.
inline constexpr std::string_view kOwnLinePrefix = "[firstfault] ";

struct GrammarOptions {
  struct SiteRules {
    std::string path;
    std::string text;
  };

  // They are tried in this order, before the built-in rules.
  std::vector<SiteRules> site_rules;
  // RE2 patterns with named groups.
  std::vector<std::string> dialects;
  // Values of TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE.
  std::vector<std::string> line_prefixes;
  // Keeps no line but the failure's own.
  bool no_context = false;
};

// What a text may hold, by the literals in it.
struct Marks {
  enum Kind : std::uint8_t {
    kEvidence = 1U << 0,
    kAssert = 1U << 1,
    kWork = 1U << 2,
    kRank = 1U << 3,
    kFailure = kEvidence | kAssert,
  };

  bool has(Kind kind) const { return (kinds & kind) != 0; }

  unsigned kinds = 0;
  // Those that are worth trying, in their order.
  absl::InlinedVector<const Rule*, 8> rules;
  absl::InlinedVector<const Milestone*, 4> milestones;
};

// The compiled rules and patterns. It never changes, so any number of decoders and threads share
// one.
class Grammar {
 public:
  // With the indexes that the build compiled for the built-in rules.
  static absl::StatusOr<std::shared_ptr<const Grammar>> Create(const GrammarOptions& options);
  // `compiled` is as for PatternIndex. If it is empty, the built-in rules are checked too.
  static absl::StatusOr<std::shared_ptr<const Grammar>> Create(
      const GrammarOptions& options, std::span<const std::string_view> compiled);

  Marks MarksIn(std::string_view text) const;
  // For a text whose literals are known already.
  Marks MarksOf(const PatternIndex::Ids& ids) const;
  // The kind of mark that the index's `id` makes, where its literal ends at text[end].
  unsigned KindAt(std::uint32_t id, std::string_view text, std::size_t end) const;
  // `name` must be a built-in rule's.
  const Rule& RuleNamed(std::string_view name) const;

  RuleSet rules;
  FieldNames fields;
  Dialects dialects;
  Prefixes prefixes;
  Secrets secrets;
  PatternIndex index;
  bool capture_context = true;

 private:
  std::vector<PatternIndex::Entry> NumberPatterns();

  // By id. The rules come first, then the milestones.
  std::vector<std::uint8_t> kinds_;
  std::uint32_t docker_id_ = 0;
};

}  // namespace firstfault
