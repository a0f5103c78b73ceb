#include "decoder/formats/prefix_pattern.h"

#include <algorithm>

#include "base/text.h"
#include "decoder/limits.h"

namespace firstfault {

PrefixPattern::PrefixPattern(std::string_view pattern, Reach reach)
    : pattern_(pattern), closer_(reach.closer) {
  if (*reach.made_of == 0) return;
  for (const unsigned char byte : std::string("0123456789") + reach.made_of) may_hold_[byte] = true;
}

PrefixMatch PrefixPattern::Run(std::string_view text) const {
  const auto match = pattern_.AtStart(text);
  if (!match) return {};
  const auto group = [&](std::string_view name) -> PrefixMatch::Group {
    const auto part = match->Text(name);
    if (!part) return {};
    return {static_cast<std::uint32_t>(part->data() - text.data()),
            static_cast<std::uint32_t>(part->size())};
  };
  return {.size = static_cast<std::uint32_t>(match->whole().size()),
          .label = group("label"),
          .host = group("host"),
          .time = group("time"),
          .local_time = group("local_time"),
          .rank = group("rank"),
          .local_rank = group("local_rank"),
          .speaker = group("speaker"),
          .worker = group("worker")};
}

const PrefixMatch* PrefixPattern::AtStart(std::string_view text) const {
  if (!closer_.empty()) {
    text = text.substr(0, limits::kPrefixBytes);
    std::size_t end = text.find(closer_[0]);
    if (end == kNowhere || !text.substr(end).starts_with(closer_)) return nullptr;
    // The prefix ends with the next colon or space, and one more byte shows whether it has both.
    while (end < text.size() && text[end] != ':' && text[end] != ' ') ++end;
    text = text.substr(0, end + 2);
  } else if (may_hold_['0']) {
    std::size_t end = 0;
    while (end < text.size() && may_hold_[static_cast<unsigned char>(text[end])]) ++end;
    if (std::none_of(text.begin(), text.begin() + end, IsDigit)) return nullptr;
    text = text.substr(0, end + 1);
  }

  thread_local ShapeMemo<PrefixMatch, 440> memo;
  thread_local PrefixMatch unremembered;
  // Hashing all that is left of a long line, for each of its pieces, would take quadratic time.
  const bool remembered = text.size() <= limits::kPrefixBytes;
  const PrefixMatch& match = remembered
                                 ? memo.Recall(pattern_.KeyOf(text), [&] { return Run(text); })
                                 : unremembered = Run(text);
  return match.size == 0 ? nullptr : &match;
}

}  // namespace firstfault
