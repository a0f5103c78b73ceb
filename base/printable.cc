#include "base/printable.h"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>

namespace firstfault {
namespace {

bool IsControl(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
         (c >= 0x2066 && c <= 0x2069);
}

}  // namespace

std::string Printable(std::string_view text, std::size_t limit) {
  const auto plain = [](char c) { return c >= ' ' && c <= '~'; };
  if (text.size() <= limit && std::ranges::all_of(text, plain)) return std::string(text);
  const std::string valid = utf8::replace_invalid(text);
  std::string out;
  std::size_t length = 0;
  for (auto next = valid.begin(); next != valid.end(); ++length) {
    if (length == limit) return out + "...";
    const char32_t c = utf8::unchecked::next(next);
    if (c == '\n') {
      out += "\\n";
    } else if (c == '\t') {
      out += ' ';
    } else if (IsControl(c)) {
      out += fmt::format("\\u{:04x}", static_cast<unsigned>(c));
    } else {
      utf8::unchecked::append(c, std::back_inserter(out));
    }
  }
  return out;
}

}  // namespace firstfault
