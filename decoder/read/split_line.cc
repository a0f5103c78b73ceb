#include "decoder/read/split_line.h"

#include "decoder/formats/clean_line.h"

namespace firstfault {
namespace {

// What all lines of one shape have in common.
struct Form {
  bool clean = false;
  // The rest is worked out when a line is first split.
  std::uint32_t uses = 0;
  Prefixes::Head head;
  // These two are of the text behind the head, if that is one piece.
  std::optional<bool> may_assert;
  Shaped::Answers answers;
};

// Valid until the next call.
Form& FormOf(const Grammar& grammar, const Shaped& line) {
  thread_local ShapeMemo<Form, 1750> memo;
  return memo.Recall(grammar.prefixes.KeyOf(line), [&] { return Form{.clean = IsClean(line)}; });
}

[[gnu::noinline]] void WorkOut(const Grammar& grammar, std::string_view line, Form& form) {
  form.head = grammar.prefixes.HeadOf(line);
  const std::string_view text = line.substr(form.head.size);
  form.may_assert.reset();
  if (form.head.alone && !grammar.dialects.filter().MayDependOnDigits(text))
    form.may_assert = grammar.dialects.MayBeIn(text);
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
  Form* form = &FormOf(grammar, whole);
  if (!form->clean || numbered) {
    std::string_view rest = clean_ = CleanLine(line, room_);
    if (numbered) LeadingNumber(rest);
    form = &FormOf(grammar, whole = rest);
  }
  if (form->head.places.depends_on_digits) form->uses = 0;
  if (form->uses++ == 0) WorkOut(grammar, whole, *form);
  if (!form->head.alone) {
    grammar.prefixes.Split(whole, form->head, pieces_);
    return;
  }
  const std::string_view text = whole->substr(form->head.size);
  // Tests are made as they are needed, so the answers are fetched at uses 2, 4, 8 and so on.
  if ((form->uses & (form->uses - 1)) == 0)
    form->answers = form->uses == 1 ? Shaped::Answers() : whole.Part(text).Remembered();
  may_assert_ = form->may_assert;
  pieces_.all.emplace_back(form->head.places, whole, whole.Part(text, form->answers));
}

}  // namespace firstfault
