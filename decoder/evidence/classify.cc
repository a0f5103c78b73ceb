#include "decoder/evidence/classify.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"
#include "decoder/formats/pattern.h"
#include "model/evidence.h"

namespace firstfault {
namespace {

// A bit for each row, in the order in which they are tried.
using RowSet = std::array<std::uint64_t, 2>;

// Removes the first row from a set that has one.
std::size_t TakeFirst(RowSet& rows) {
  const std::size_t word = rows[0] != 0 ? 0 : 1;
  return 64 * word + std::countr_zero(std::exchange(rows[word], rows[word] & (rows[word] - 1)));
}

bool IsEmpty(const RowSet& rows) { return (rows[0] | rows[1]) == 0; }

std::vector<Literal> LiteralsOfRows(bool quiet_too) {
  std::vector<Literal> literals;
  for (const EvidenceRow* row : EvidenceRows()) {
    for (const char* literal : row->literals) {
      const bool quiet = (row->options.traits & EvidenceRow::kQuiet) != 0;
      if (literal != nullptr && (quiet_too || !quiet)) literals.push_back({literal});
    }
  }
  return literals;
}

// So that lines of one shape have the same literals.
std::vector<Literal> UpToDigits(std::vector<Literal> literals) {
  for (Literal& literal : literals)
    literal.text.erase(std::ranges::find_if(literal.text, IsDigit), literal.text.end());
  return literals;
}

// Finds the rows worth trying in one pass over a line.
class RowIndex {
 public:
  RowIndex() : filter_(UpToDigits(LiteralsOfRows(true))), rows_of_(filter_.literals().size()) {
    std::size_t number = 0;
    for (const EvidenceRow* row : EvidenceRows()) {
      for (const std::string_view literal : row->literals | std::views::take_while(IsSet)) {
        for (std::size_t i = 0; i < rows_of_.size(); ++i) {
          // The filter gives one literal for a place at which several may start.
          const std::string_view found = filter_.literals()[i].text;
          const auto ends = std::ranges::mismatch(found, literal);
          if (ends.in1 == found.end() || ends.in2 == literal.end()) {
            rows_of_[i].at(number / 64) |= 1ULL << number % 64;
          }
        }
      }
      patterns_.emplace_back(row->pattern);
      ++number;
    }
  }

  RowSet RowsFor(const Shaped& text) const {
    const auto search = [&] {
      RowSet rows{};
      for (Prefilter::Hit hit = filter_.Find(text, 0); hit.literal != nullptr;
           hit = filter_.Find(text, hit.position + 1)) {
        const RowSet& more = rows_of_[hit.literal - filter_.literals().data()];
        std::ranges::transform(rows, more, rows.begin(), std::bit_or());
      }
      return WithoutMisses(rows, text);
    };
    // So many short literals make a slow search, and every rank prints the same error.
    thread_local ShapeMemo<RowSet, 1750> memo;
    return memo.Recall(text.key(), search);
  }

  const Pattern& pattern(std::size_t row) const { return patterns_[row]; }

 private:
  // Drops the leading rows that match no text of this shape.
  RowSet WithoutMisses(RowSet rows, const Shaped& text) const {
    for (RowSet untried = rows; !IsEmpty(untried);) {
      const std::size_t row = TakeFirst(untried);
      if (patterns_[row].FindAgain(text)) break;
      if (patterns_[row].blind_to_digits()) rows[row / 64] &= ~(1ULL << row % 64);
    }
    return rows;
  }

  static bool IsSet(const char* literal) { return literal != nullptr; }

  Prefilter filter_;
  std::vector<RowSet> rows_of_;
  std::vector<Pattern> patterns_;
};

const RowIndex& Index() {
  static const RowIndex index;
  return index;
}

// Tracebacks, compilers and diffs quote the very strings that we look for.
bool IsSourceCode(std::string_view text) {
  static const Pattern kCode(
      R"(^\s*(?:(?:if|elif|assert|raise|return|case|throw|printf|#define)[ (].*["']|case \w+:|)"
      R"([\w.]*(?:assert|raises|match)\w*\(|.*(?i:if you (?:see|get|hit))|// |# |\d+ \| |[\w./-]+(?:\(\d+\)|:\d+:\d+): (?:error|warning|note)))");
  return kCode.In(text);
}

bool IsLastWord(std::string_view text) {
  return text.starts_with("what():") || Contains(text, "terminated with exception");
}

// The line's own words may say better than its row whether the process went on.
std::optional<Classified> Weighed(const EvidenceRow& row, const Shaped& text,
                                  const Pattern::Match& match) {
  std::optional<Classified> line(std::in_place, row, text, &match);
  v1::Evidence& evidence = line->evidence;
  if (evidence.severity() != v1::Evidence::LOGGED) return line;
  if (text.Passes<IsLastWord>()) {
    evidence.set_severity(v1::Evidence::UNCAUGHT);
  } else if (text.Passes<IsWarning>()) {
    evidence.set_severity(v1::Evidence::IGNORED);
  }
  return line;
}

}  // namespace

bool IsWarning(std::string_view text) {
  static const Pattern kWarning(R"(^\[?W(?:\d{3,4})? |^.{0,60}\b(?:WARNING|\w*Warning:|DEBUG)\W)");
  return kWarning.In(text);
}

const std::vector<const EvidenceRow*>& EvidenceRows() {
  static const auto rows = [] {
    std::vector<const EvidenceRow*> all;
    for (const auto table : {OwnRows(), KernelRows(), SchedulerRows(), GpuRows(), MemoryRows(),
                             CollectiveRows(), LauncherRows(), ExceptionRows()}) {
      for (const EvidenceRow& row : table) all.push_back(&row);
    }
    return all;
  }();
  return rows;
}

std::vector<Literal> EvidenceLiterals() { return LiteralsOfRows(false); }

Classified FromRow(std::string_view name, std::string_view text) {
  static const auto by_name = [] {
    absl::flat_hash_map<std::string_view, const EvidenceRow*> rows;
    for (const EvidenceRow* row : EvidenceRows()) rows.emplace(row->name, row);
    return rows;
  }();
  return {*by_name.at(name), text, nullptr};
}

Classified FromExit(const v1::WorkerExit& exit, std::string_view text) {
  Classified line = FromRow(kWorkerExitRow, text);
  line.SetExitCode(exit.exit_code() % 256);
  line.evidence.set_blamed(exit.blamed());
  line.evidence.set_local_rank(exit.local_rank());
  if (exit.has_host()) line.evidence.set_host(exit.host());
  return line;
}

bool MayHaveRow(std::string_view text) { return !IsEmpty(Index().RowsFor(Trim(text))); }

std::optional<Classified> Classify(const Shaped& text, bool ends_traceback) {
  const RowIndex& index = Index();
  for (RowSet rows = index.RowsFor(text); !IsEmpty(rows);) {
    const std::size_t i = TakeFirst(rows);
    const auto match = index.pattern(i).FindAgain(text);
    if (!match) continue;
    if (!ends_traceback && text.Passes<IsSourceCode>()) return std::nullopt;
    return Weighed(*EvidenceRows()[i], text, *match);
  }
  if (ends_traceback) return FromRow(kExceptionRow, text);
  return std::nullopt;
}

}  // namespace firstfault
