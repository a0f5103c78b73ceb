#include "decoder/scan/marked_lines.h"

#include <algorithm>

#include "base/text.h"

namespace firstfault {

void MarkedLines::Search(std::size_t from) {
  constexpr std::size_t kMostLines = 256;
  found_.clear();
  next_ = 0;
  searched_to_ = text_.size();
  const std::string_view rest = text_.substr(from);
  grammar_.index.Scan(rest, [&](std::uint32_t id, std::size_t end) {
    const unsigned kind = grammar_.KindAt(id, rest, end);
    const std::size_t last_byte = from + end - 1;
    if (kind == 0) return true;
    if (!found_.empty() && last_byte < found_.back().end) {
      found_.back().kinds |= kind;
      PatternIndex::Add(id, found_.back().ids);
      return true;
    }
    const std::size_t start =
        LineStart(text_, found_.empty() ? from : found_.back().end, last_byte);
    // A flood may follow an assert line, and a template counts that faster than a search passes it.
    if (found_.size() == kMostLines ||
        (!found_.empty() && (found_.back().kinds & Marks::kAssert) != 0)) {
      searched_to_ = start;
      return false;
    }
    found_.push_back({start, text_.find('\n', last_byte) + 1, kind, {id}});
    return true;
  });
}

const MarkedLines::Line* MarkedLines::Next(std::size_t at) {
  while (next_ < found_.size() && found_[next_].start < at) ++next_;
  if (next_ == found_.size() && searched_to_ < text_.size()) Search(std::max(at, searched_to_));
  return next_ < found_.size() ? &found_[next_] : nullptr;
}

}  // namespace firstfault
