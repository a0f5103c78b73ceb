#include "decoder/formats/named_numbers.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"

namespace firstfault {
namespace {

// "train/loss", "grad_norm" and "top-1" are one word each. This is how a name spells each byte of a
// word, and 0 for other bytes.
constexpr auto kInName = [] {
  std::array<char, 256> table{};
  for (char c = 'a'; c <= 'z'; ++c) table[c] = table[c - 'a' + 'A'] = c;
  for (char c = '0'; c <= '9'; ++c) table[c] = c;
  for (const char c : {'_', '-', '/', '.'}) table[c] = ' ';
  return table;
}();

char InName(char c) { return kInName[static_cast<unsigned char>(c)]; }

bool EndsName(char c) { return c == ',' || c == '|' || c == ';' || c == '{' || c == '}'; }

bool IsNumberWord(std::string_view word) {
  if (word.starts_with('-')) word.remove_prefix(1);
  if (word.empty() || IsDigit(word[0])) return !word.empty();
  if (InName(word[0]) != 'n' && InName(word[0]) != 'i') return false;
  // Lightning prints "nan.0".
  word = word.substr(0, word.size() - (word.ends_with(".0") ? 2 : word.ends_with('.') ? 1 : 0));
  const auto is = [&](absl::string_view name) {
    return word.size() == name.size() && absl::EqualsIgnoreCase({word.data(), word.size()}, name);
  };
  return is("nan") || is("inf") || is("infinity");
}

std::size_t OutlineOf(char first, char last, std::size_t size) {
  return (first & 31U) << 10 | (last & 31U) << 5 | (size & 31U);
}

}  // namespace

FieldNames::FieldNames(const std::map<std::string, FieldKind>& fields)
    : fields_(fields.begin(), fields.end()) {
  for (const auto& [name, kind] : fields)
    outlines_.set(OutlineOf(name[0], name.back(), name.size()));
}

std::optional<FieldKind> FieldNames::Find(std::span<const std::string_view> words) const {
  std::array<char, 64> name;
  std::size_t size = words.size() - 1;
  for (const std::string_view word : words) size += word.size();
  if (size >= name.size() || !outlines_[OutlineOf(words[0][0], words.back().back(), size)])
    return std::nullopt;
  char* end = name.data();
  for (const std::string_view word : words) {
    end = std::ranges::transform(word, end, InName).out;
    *end++ = ' ';
  }
  const auto found = fields_.find(absl::string_view(name.data(), size));
  return found == fields_.end() ? std::nullopt : std::optional(found->second);
}

bool FieldNames::HasWord(std::string_view text, FieldKind meaning) const {
  while (!text.empty()) {
    const std::string_view word(
        text.begin(), std::ranges::find_if_not(text, [](char c) { return InName(c) >= 'a'; }));
    text.remove_prefix(std::max<std::size_t>(word.size(), 1));
    if (!word.empty() && Find({&word, 1}) == meaning) return true;
  }
  return false;
}

NamedNumber NamedNumbers::Name(std::string_view number) const {
  // Any word may stand before "train loss", but one before "loss" may make it another loss.
  constexpr std::size_t kShortName = 4;
  NamedNumber named{.named = count_ > 0, .text = number};
  const std::span words(words_.data(), count_);
  std::size_t first = 0;
  for (; first < words.size(); ++first) {
    named.field = names_.Find(words.subspan(first));
    if (named.field) break;
    named.of_evaluation |= names_.Find(words.subspan(first, 1)) == FieldKind::kEvaluation;
  }
  named.of_evaluation |= named.field == FieldKind::kEvaluation;
  if (named.field && first > 0 && first + 1 == words.size() && words[first].size() == kShortName)
    named.qualified = words[first - 1].end() + 1 == words[first].begin() &&
                      absl::ascii_islower(words[first - 1].back());
  if (named.field || !named.named) return named;
  // "val_loss" and "eval/accuracy".
  const std::string_view last = words.back();
  const std::string_view part(
      last.begin(), std::ranges::find_if(last, [](char c) { return c == '_' || c == '/'; }));
  named.of_evaluation |= !part.empty() && names_.Find({&part, 1}) == FieldKind::kEvaluation;
  return named;
}

void NamedNumbers::AddWord(std::string_view word) {
  // A dash between two entries.
  if (word.size() <= 2 && InName(word[0]) == ' ') {
    count_ = 0;
    return;
  }
  // PyTorch prints a loss as "tensor(0.5)".
  if (word == "tensor") return;
  if (count_ == words_.size()) std::shift_left(words_.begin(), words_.begin() + count_--, 1);
  words_[count_++] = word;
}

std::optional<NamedNumber> NamedNumbers::Next() {
  count_ = 0;
  const char* at = text_.begin();
  const char* const end = text_.end();
  while (at != end) {
    if (InName(*at) == 0) {
      if (EndsName(*at++)) count_ = 0;
      continue;
    }
    const char* const start = at;
    while (at != end && InName(*at) != 0) ++at;
    const std::string_view word(start, at);
    // "number of nan iterations" has no number in it.
    if (IsNumberWord(word) && (IsDigit(word.back()) || count_ == 0 || words_[count_ - 1] != "of")) {
      text_ = {at, end};
      return Name({start, end});
    }
    AddWord(word);
  }
  text_ = {};
  return std::nullopt;
}

}  // namespace firstfault
