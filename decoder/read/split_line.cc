#include "decoder/read/split_line.h"

#include "decoder/formats/clean_line.h"

namespace firstfault {
namespace {

// What all lines of one shape have in common.
struct Layout {
  bool clean = false;
  // The rest is worked out when a line is first split.
  std::optional<Prefixes::Head> head;
  // These are of the text behind the head, if that is one piece.
  std::optional<bool> may_assert;
  Shaped::Answers answers;
  std::uint32_t uses = 0;
};

// Valid until the next call.
Layout& LayoutOf(const Grammar& grammar, const Shaped& line) {
  thread_local ShapeMemo<Layout, 1750> memo;
  return memo.Recall(grammar.prefixes.KeyOf(line), [&] { return Layout{.clean = IsClean(line)}; });
}

[[gnu::noinline]] void WorkOut(const Grammar& grammar, std::string_view line, Layout& layout) {
  layout = {.clean = layout.clean, .head = grammar.prefixes.HeadOf(line)};
  const std::string_view text = line.substr(layout.head->size);
  if (layout.head->alone && grammar.dialects.blind_to_digits())
    layout.may_assert = grammar.dialects.MayBeIn(text);
}

}  // namespace

std::optional<std::uint32_t> LeadingNumber(std::string_view& line) {
  static const Pattern kNumber(R"(\[(?P<number>\d+)\](?: |$))");
  if (!MayStartWithNumber(line)) return std::nullopt;
  const auto match = kNumber.AtStart(line);
  if (match) line.remove_prefix(match->whole().size());
  return match ? match->Number("number") : std::nullopt;
}

SplitLine::SplitLine(const Grammar& grammar, std::string_view line, bool numbered)
    : grammar_(grammar), clean_(WithoutReturns(line)) {
  Shaped whole(clean_);
  Layout* layout = &LayoutOf(grammar, whole);
  if (!layout->clean || numbered) {
    std::string_view rest = clean_ = CleanLine(line, room_);
    if (numbered) LeadingNumber(rest);
    whole = rest;
    layout = &LayoutOf(grammar, whole);
  }
  if (!layout->head || layout->head->places.depends_on_digits) WorkOut(grammar, whole, *layout);
  const Prefixes::Head& head = *layout->head;
  if (!head.alone) {
    grammar.prefixes.Split(whole, head, pieces_);
    return;
  }
  const std::string_view text = whole->substr(head.size);
  // Tests are made as they are needed, so their answers are fetched after 1, 2, 4, 8... uses.
  const std::uint32_t uses = layout->uses++;
  if (uses != 0 && (uses & (uses - 1)) == 0) layout->answers = whole.Part(text).Remembered();
  may_assert_ = layout->may_assert;
  pieces_.all.emplace_back(head.places, whole, whole.Part(text, layout->answers));
}

}  // namespace firstfault
