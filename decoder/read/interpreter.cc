#include "decoder/read/interpreter.h"

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "decoder/evidence/classify.h"
#include "decoder/formats/clean_line.h"
#include "decoder/formats/envelope.h"
#include "decoder/formats/traceback.h"
#include "decoder/read/block_readers.h"
#include "decoder/read/split_line.h"

namespace firstfault {
namespace {

// An agent may be reading the aggregator's log, whose alerts quote failures.
bool IsOurOwn(std::string_view text) {
  static const Pattern kLoggedAlert(R"(\balert [0-9a-f]{32}[-\w]*: job )");
  return text.starts_with(kOwnLinePrefix) || text.starts_with("firstfault probe: ") ||
         (Contains(text, ": job ") && kLoggedAlert.In(text));
}

bool IsBlank(std::string_view text) { return Trim(text).empty(); }

void ReadOurOwn(const Piece& piece, Reading& reading) {
  std::optional<Classified> line = Classify(piece.text.Trimmed());
  if (line && std::ranges::any_of(OwnRows(), [&](auto& row) { return &row == line->row; }))
    reading.evidence.Add(piece.origin, *std::move(line));
}

// Whether a raw line has that rank's tag, with at most something unseen before its bracket.
bool HasTagOf(std::uint32_t rank, std::string_view line) {
  std::string tag = std::string(kRankTag) + std::to_string(rank) + ']';
  return std::ranges::any_of(std::array{']', '\x1b', '\0'}, [&](char last) {
    tag.back() = last;
    return Contains(line, tag);
  });
}

bool HasRankTag(std::string_view line) { return Contains(line, kRankTag); }

// MPICH puts a rank where some viewers put the line's number. Ranks do not go on rising by one.
bool CountsLines(std::string_view line, const History& earlier_lines) {
  constexpr std::uint32_t kEnough = 3;
  constexpr std::uint32_t kMostLooked = 40;
  std::optional<std::uint32_t> number = LeadingNumber(line);
  if (!number) return false;
  std::string_view history = earlier_lines.Tail(limits::kHistoryBytes);
  std::uint32_t run = 0;
  for (; !history.empty() && run < kMostLooked; ++run) {
    history.remove_suffix(1);
    std::string_view earlier = history.substr(history.rfind('\n') + 1);
    history.remove_suffix(earlier.size());
    if (LeadingNumber(earlier) != --*number || *number == 0) return false;
  }
  return run >= kEnough;
}

}  // namespace

std::vector<Literal> Interpreter::Literals() {
  std::vector<Literal> literals = {
      {kTracebackStart}, {kAssertionReportStart}, {kSummaryStart}, {kRootCause}};
  // The end of an exception's name, and not "Mean Abs Error: ".
  literals.push_back({.text = "Error: ", .unless_after = " "});
  for (const Herald& herald : Heralds()) literals.push_back({std::string(herald.text)});
  return literals;
}

Interpreter::Outcome Interpreter::Read(std::string_view line, bool marked) {
  reading_.blocks.Expire();
  const bool was_attentive = attentive();
  plain_.reset();
  bool assert_line = false;
  if (!in_record() && !marked && !reading_.grammar.MayHoldEvidence(line)) {
    const Shaped shaped(line);
    ReadOrdinary(shaped);
    NameRanks(shaped);
  } else if (const std::optional<ContainerRecord> record = OpenEnvelope(line)) {
    assert_line = ReadContainerRecord(*record);
  } else {
    assert_line = ReadUnwrapped(line);
  }
  return {assert_line, plain_ && !was_attentive && !attentive() ? &*plain_ : nullptr};
}

bool Interpreter::ReadContainerRecord(const ContainerRecord& record) {
  v1::InterpreterState& state = reading_.state;
  std::string& partial =
      record.is_stderr ? *state.mutable_partial_stderr() : *state.mutable_partial_stdout();
  partial += partial.empty() ? record.AsLine() : record.text;
  if (record.partial && partial.size() < limits::kLineBytes) return false;
  return ReadUnwrapped(std::exchange(partial, {}));
}

void Interpreter::NameRank(const Origin& origin) {
  // After a restart, a local rank may have another global rank.
  if (!origin.speaker || reading_.restarts.LauncherEnded(origin)) return;
  reading_.ledger.NameRank(reading_.ledger.StreamOf(origin, false), *origin.speaker, false);
}

// The fast path skips a line that only repeats a rank's tag, so such a line may have no other
// effect, even if cleaning it would bring more to light.
void Interpreter::NameRanks(const Shaped& line) {
  if (!line.Passes<HasRankTag>()) return;
  const std::optional<ContainerRecord> record = OpenEnvelope(line);
  const SplitLine split(reading_.grammar, record ? record->text : *line,
                        reading_.state.numbered_lines());
  for (const Piece& piece : split.pieces()) {
    const std::optional<std::uint32_t> rank = piece.origin.speaker;
    if (rank && HasTagOf(*rank, line)) NameRank(piece.origin);
  }
}

// A progress bar's line holds many updates.
void Interpreter::ReadOrdinary(const Shaped& line) {
  if (!reading_.sequel.watching()) return;
  if (!reading_.sequel.counting() && !MayShowActivity(line)) return;
  std::string room;
  const Shaped clean = line.Passes<IsClean>() ? line : Shaped(CleanLine(line, room));
  for (const absl::string_view text : absl::StrSplit(
           absl::string_view(clean->data(), clean->size()), '\r', absl::SkipWhitespace()))
    reading_.restarts.ReadOrdinary(clean.Part({text.data(), text.size()}));
}

void Interpreter::Finish() {
  v1::InterpreterState& state = reading_.state;
  for (std::string* partial : {state.mutable_partial_stdout(), state.mutable_partial_stderr()}) {
    if (!partial->empty()) ReadUnwrapped(std::exchange(*partial, {}));
  }
  FinishTraceback(reading_);
}

bool Interpreter::ReadUnwrapped(std::string_view line) {
  const bool numbered = reading_.state.numbered_lines();
  const SplitLine split(reading_.grammar, line, numbered);
  if (!numbered && MayStartWithNumber(split.clean()) &&
      CountsLines(split.clean(), reading_.history)) {
    reading_.state.set_numbered_lines(true);
    reading_.ledger.NewEpoch();
    return ReadUnwrapped(line);
  }
  const std::span<const Piece> pieces = split.pieces();
  bool assert_line = false;
  for (const Piece& piece : pieces) {
    if (piece.text.Passes<IsOurOwn>()) {
      ReadOurOwn(piece, reading_);
      NameRank(piece.origin);
      continue;
    }
    const bool may_assert = split.MayAssert(piece) || piece.interrupted ||
                            reading_.blocks.Find(BlockKind::kFragment, piece.origin) != nullptr;
    if (may_assert && ReadAsserts(piece)) {
      assert_line = true;
    } else if (!ReadLauncherSummary(piece, reading_) && !ReadAssertionReport(piece, reading_) &&
               !ReadEvidence(piece, reading_) && !piece.text.Passes<IsBlank>()) {
      reading_.restarts.ReadOrdinary(piece.text);
    }
    NameRank(piece.origin);
  }
  // A prefix inside the line has digits that look like the message's.
  if (plain_ && (pieces.size() > 1 || !split.clean().ends_with(*pieces[0].text))) plain_.reset();
  return assert_line;
}

bool Interpreter::ReadAsserts(const Piece& piece) {
  AssertReader asserts(reading_);
  if (!asserts.Read(piece)) return false;
  plain_ = asserts.plain();
  return true;
}

}  // namespace firstfault
