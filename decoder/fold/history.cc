#include "decoder/fold/history.h"

#include <algorithm>
#include <utility>

#include "base/shortened.h"
#include "decoder/formats/classify.h"
#include "decoder/formats/traceback.h"
#include "decoder/lines/clean_line.h"
#include "decoder/lines/envelope.h"
#include "decoder/lines/split_line.h"
#include "model/limits.h"

namespace firstfault {
namespace {

// Bounds the work for each of thousands of failing writers.
constexpr int kMostLinesParsed = 100;

bool IsPartOfRecord(std::string_view text) {
  static const Pattern kTraceback(
      R"((?:Traceback|During handling of|The above exception was|Search for `cuda|)"
      R"(CUDA kernel errors might|For debugging consider|terminate called|frame #|Exception raised from|coredump:|)"
      R"(Looking for device-side|Assertion failure \d|But at least \d)|[=*-]{8})");
  return text.starts_with("  ") || Trim(text).empty() || kTraceback.Starts(text);
}

// Banners, carets, and what torchrun says at every start and end.
bool SaysNothing(std::string_view text) {
  static const Pattern kFiller(
      R"(^(?:[^A-Za-z0-9\x80-\xff]|\xe2[\x94-\x96].)*$|[#=*~^_-]{12}|(?:\xe2[\x94-\x96].){12}\xe2[\x94\x95]|)"
      R"(\.py:\d+\] *$|Setting OMP_NUM_THREADS|Sending process \d+ closing signal|)"
      R"(Killing subprocess \d+|^srun: |File ".*, line \d|Compile with `TORCH_USE_CUDA_DSA`)");
  return !HasProgressBar(text) && kFiller.In(text);
}

// What came before a launcher's summary was another attempt's.
bool EndsAttempt(std::string_view text) {
  return text.starts_with("  traceback : ") || Contains(text, "(exitcode: ");
}

// Passes most lines of a traceback unparsed. Another writer's prefix, a progress bar and an
// attempt's end all have a colon.
bool IsIndented(std::string_view raw, std::string_view head) {
  if (!raw.starts_with(head)) return false;
  const std::string_view text = WithoutReturns(raw.substr(head.size()));
  return text.starts_with("  ") && !Contains(text, ":") && !Contains(text, "\r");
}

bool IsOrdinary(const Grammar& grammar, std::string_view text) {
  if (IsPartOfRecord(text) || SaysNothing(text)) return false;
  const Marks marks = grammar.MarksIn(text);
  if (!marks.has(Marks::kFailure)) return true;
  if (FindHerald(text) != nullptr || Contains(text, kTracebackStart) ||
      Classify(grammar, marks, Trim(text))) {
    return false;
  }
  const ParsedAsserts parsed = grammar.dialects.Parse(text);
  return parsed.records.empty() && !parsed.torn && !parsed.fragment;
}

}  // namespace

void History::Copy() const {
  const std::string_view lines = borrowed_.substr(std::exchange(copied_, borrowed_.size()));
  if (lines.size() >= limits::kHistoryBytes) {
    text_.assign(lines.substr(lines.size() - limits::kHistoryBytes));
    return;
  }
  if (text_.size() + lines.size() > 2 * limits::kHistoryBytes)
    text_.erase(0, text_.size() - limits::kHistoryBytes);
  text_.append(lines);
}

void History::Own() {
  Copy();
  size_ += std::exchange(borrowed_, {}).size();
  copied_ = 0;
}

void History::Reset(std::string_view text, bool cut) {
  borrowed_ = {};
  copied_ = 0;
  std::string(text).swap(text_);
  size_ = text.size() + (cut ? 1 : 0);
}

std::string_view History::Tail(std::size_t bytes) const {
  if (borrowed_.size() >= bytes) return borrowed_.substr(borrowed_.size() - bytes);
  Copy();
  return std::string_view(text_).substr(text_.size() - std::min(bytes, text_.size()));
}

std::string_view History::WholeLines() const {
  std::string_view text = Tail(limits::kHistoryBytes);
  if (text.size() < size_ + borrowed_.size()) text.remove_prefix(text.find('\n') + 1);
  return text;
}

// Calls `visit` with the writer's pieces, latest first, until it returns false. If indented ones
// are unwanted, most of those are left out.
template <class Visit>
void History::WalkBack(const Grammar& grammar, const Origin& writer, Indented indented,
                       Visit visit) const {
  std::string_view text = WholeLines();
  std::string_view longest;
  writer.ForEachLabel(Layer::kNone, [&](Layer, std::string_view label) {
    if (label.size() > longest.size()) longest = label;
  });
  // The prefixes of the writer's last indented line.
  std::optional<std::string_view> head;
  for (int parsed = 0; !text.empty() && parsed < kMostLinesParsed;) {
    const std::size_t start = LineStart(text, 0, text.size() - 1);
    const std::string_view line = text.substr(start, text.find('\n', text.size() - 1) - start);
    text = text.substr(0, start);
    if (indented == Indented::kUnwanted && head && IsIndented(line, *head)) {
      ++parsed;
      continue;
    }
    if (!Contains(line, longest)) {
      // Among thousands of writers, few lines are this one's.
      const std::size_t label = text.rfind(longest);
      if (label == kNowhere) return;
      text = text.substr(0, text.find('\n', label) + 1);
      continue;
    }
    bool labelled = true;
    writer.ForEachLabel(Layer::kNone, [&](Layer, std::string_view label) {
      labelled = labelled && (label.data() == longest.data() || Contains(line, label));
    });
    if (!labelled) continue;
    const std::optional<ContainerRecord> record = OpenEnvelope(line);
    if (record && record->partial) continue;
    const SplitLine split(grammar.prefixes, record ? record->text : line);
    const std::span<const Piece> pieces = split.pieces();
    // PyTorch leaves a blank line for each failing thread.
    if (pieces.size() > 1 || !pieces[0].text.empty()) ++parsed;
    for (std::size_t i = pieces.size(); i-- > 0;) {
      const Origin& origin = pieces[i].origin;
      const bool other_rank = origin.speaker && writer.speaker && origin.speaker != writer.speaker;
      if (other_rank || !origin.SameStream(writer)) continue;
      if (!visit(pieces[i].text)) return;
      const std::string_view own = pieces[i].text;
      if (pieces.size() == 1 && own.starts_with("  ") && own.end() == WithoutReturns(line).end())
        head = line.substr(0, own.data() - line.data());
    }
  }
}

std::vector<std::string> History::Previous(const Grammar& grammar, const Origin& writer,
                                           std::size_t most) const {
  std::vector<std::string> lines;
  WalkBack(grammar, writer, Indented::kWanted, [&](std::string_view text) {
    lines.push_back(grammar.secrets.Mask(text));
    return lines.size() < most;
  });
  return lines;
}

std::vector<std::string> History::Context(const Grammar& grammar, const Origin& writer,
                                          std::string_view glued) const {
  std::vector<std::string> lines;
  bool has_bar = false;
  const auto keep = [&](std::string_view text) {
    if (EndsAttempt(text)) return false;
    // Only a progress bar's latest state is news.
    const bool old_bar = HasProgressBar(text) && std::exchange(has_bar, true);
    if (!old_bar && IsOrdinary(grammar, text)) {
      lines.push_back(Shortened(grammar.secrets.Mask(Trim(text)), limits::kContextLineBytes));
    }
    return lines.size() < limits::kContextLines;
  };
  if (!grammar.capture_context) return lines;
  if (!glued.empty()) keep(glued);
  WalkBack(grammar, writer, Indented::kUnwanted, keep);
  std::ranges::reverse(lines);
  return lines;
}

std::vector<std::string> History::LastLines(const Grammar& grammar, const Origin& launcher,
                                            std::optional<std::uint32_t> local_rank) const {
  const auto differ = [](auto a, auto b) { return a && b && *a != *b; };
  const auto is_anothers = [&](const Origin& origin) {
    return differ(origin.local_rank(), local_rank) || differ(origin.speaker, launcher.speaker) ||
           (local_rank && origin.speaker && !launcher.speaker && !origin.local_rank()) ||
           (launcher.layers(Layer::kTee) != 0 && !origin.SameLabels(launcher, Layer::kTee));
  };
  std::vector<std::string> lines;
  bool has_bar = false;
  std::string_view below;
  std::string_view text = grammar.capture_context ? WholeLines() : "";
  for (int parsed = 0; !text.empty() && parsed < 2 * kMostLinesParsed; ++parsed) {
    const std::size_t start = LineStart(text, 0, text.size() - 1);
    const std::string_view line = text.substr(start, text.size() - 1 - start);
    text = text.substr(0, start);
    // A repeat adds nothing, and reading a line is slow.
    if (std::exchange(below, line) == line) continue;
    const std::optional<ContainerRecord> record = OpenEnvelope(line);
    const SplitLine split(grammar.prefixes, record ? record->text : line);
    const Piece& piece = split.pieces().back();
    if (piece.text.starts_with("  traceback : ") || lines.size() == limits::kLastLines) break;
    if (is_anothers(piece.origin) || piece.text.starts_with(kOwnLinePrefix) ||
        !IsOrdinary(grammar, piece.text) ||
        (HasProgressBar(piece.text) && std::exchange(has_bar, true))) {
      continue;
    }
    std::string shown =
        Shortened(grammar.secrets.Mask(Trim(piece.text)), limits::kContextLineBytes);
    if (lines.empty() || lines.back() != shown) lines.push_back(std::move(shown));
  }
  std::ranges::reverse(lines);
  return lines;
}

}  // namespace firstfault
