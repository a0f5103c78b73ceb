#include "decoder/read/history.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/text.h"
#include "decoder/formats/clean_line.h"
#include "decoder/formats/envelope.h"
#include "decoder/limits.h"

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

// What came before a launcher's summary was another attempt's.
bool EndsAttempt(std::string_view text) {
  return text.starts_with("  traceback : ") || Contains(text, "(exitcode: ");
}

bool IsOrdinary(const Grammar& grammar, const Shaped& text) {
  if (text.Passes<IsPartOfRecord>()) return false;
  // A custom dialect with no literal of its own makes every line a hit.
  const Literal* literal = grammar.prefilter.Find(text, 0).literal;
  return literal == nullptr || literal->text.empty() || literal->only_names_rank;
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

// Calls `visit` with the writer's pieces, latest first, until it returns false.
template <class Visit>
void History::WalkBack(const Grammar& grammar, const Origin& writer, Visit visit) const {
  std::string_view text = Tail(limits::kHistoryBytes);
  if (text.size() < size_ + borrowed_.size()) text.remove_prefix(text.find('\n') + 1);
  const std::string_view longest = std::ranges::max(writer.labels, {}, &std::string_view::size);
  absl::InlinedVector<std::string_view, 2> others;
  std::ranges::copy_if(writer.labels, std::back_inserter(others),
                       [&](auto label) { return !label.empty() && label != longest; });
  std::string room;
  for (int parsed = 0; !text.empty() && parsed < kMostLinesParsed;) {
    // Among thousands of writers, few lines are this one's.
    const std::size_t label = longest.empty() ? text.size() - 1 : FindLast(text, longest);
    if (label == kNowhere) return;
    const std::size_t start = LineStart(text, 0, label);
    const std::string_view line = text.substr(start, text.find('\n', label) - start);
    text = text.substr(0, start);
    if (!std::ranges::all_of(others, [&](auto other) { return Contains(line, other); })) continue;
    const std::optional<ContainerRecord> record = OpenEnvelope(line);
    if (record && record->partial) continue;
    Shaped clean(record ? std::string_view(record->text) : line);
    Clean(clean, room);
    const Pieces split = grammar.prefixes.Split(clean);
    const auto& pieces = split.all;
    // PyTorch leaves a blank line for each failing thread.
    if (pieces.size() > 1 || !pieces[0].text->empty()) ++parsed;
    for (std::size_t i = pieces.size(); i-- > 0;) {
      const Origin& origin = pieces[i].origin;
      const bool other_rank = origin.speaker && writer.speaker && origin.speaker != writer.speaker;
      if (!other_rank && origin.SameStream(writer) && !visit(pieces[i].text)) return;
    }
  }
}

std::vector<std::string> History::Previous(const Grammar& grammar, const Origin& writer,
                                           std::size_t most) const {
  std::vector<std::string> lines;
  WalkBack(grammar, writer, [&](std::string_view text) {
    lines.emplace_back(text);
    return lines.size() < most;
  });
  return lines;
}

std::vector<std::string> History::Context(const Grammar& grammar, const Origin& writer,
                                          std::string_view glued) const {
  std::vector<std::string> lines;
  bool has_bar = false;
  const auto keep = [&](const Shaped& text) {
    if (text.Passes<EndsAttempt>()) return false;
    // Only a progress bar's latest state is news.
    const bool old_bar = text.Passes<HasProgressBar>() && std::exchange(has_bar, true);
    if (!old_bar && IsOrdinary(grammar, text)) {
      lines.push_back(ToField(Trim(text), limits::kContextLineBytes));
    }
    return lines.size() < limits::kContextLines;
  };
  if (!grammar.capture_context) return lines;
  if (!glued.empty()) keep(glued);
  WalkBack(grammar, writer, keep);
  std::ranges::reverse(lines);
  return lines;
}

}  // namespace firstfault
