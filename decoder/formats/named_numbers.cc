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
  if (word.ends_with('.')) word.remove_suffix(1);
  const auto is = [&](absl::string_view name) {
    return word.size() == name.size() && absl::EqualsIgnoreCase({word.data(), word.size()}, name);
  };
  return is("nan") || is("inf") || is("infinity");
}

std::string_view TakeWord(std::string_view& text) {
  const std::string_view word(text.begin(), std::ranges::find(text, 0, InName));
  text.remove_prefix(word.size());
  return word;
}

}  // namespace

std::optional<FieldKind> NamedNumbers::LookUp(std::size_t from, std::size_t to) const {
  std::array<char, kLongestName> name;
  std::size_t size = 0;
  for (std::size_t i = from; i < to; ++i) {
    if (size + words_[i].size() >= name.size()) return std::nullopt;
    for (const char c : words_[i]) name[size++] = InName(c);
    name[size++] = ' ';
  }
  const auto found = fields_.find(std::string_view(name.data(), size - 1));
  return found == fields_.end() ? std::nullopt : std::optional(found->second);
}

NamedNumber NamedNumbers::Name(std::string_view number) const {
  NamedNumber named{.named = !words_.empty(), .text = number};
  std::size_t first = 0;
  while (first < words_.size() && !(named.field = LookUp(first, words_.size()))) ++first;
  for (std::size_t i = 0; i < words_.size() && i <= first; ++i)
    named.of_evaluation |= LookUp(i, i + 1) == FieldKind::kEvaluation;
  if (named.field && first > 0)
    named.qualified = words_[first - 1].end() + 1 == words_[first].begin();
  if (!named.field && named.named) {
    const std::string_view word = words_.back();
    named.of_evaluation |=
        HasWord(fields_, word.substr(0, word.find_first_of("_/")), FieldKind::kEvaluation);
  }
  return named;
}

void NamedNumbers::AddWord(std::string_view word) {
  // PyTorch prints a loss as "tensor(0.5)".
  if (word == "tensor") return;
  if (InName(word[0]) == ' ' && word.size() <= 2) return words_.clear();
  if (words_.size() == kMostWords) words_.erase(words_.begin());
  words_.push_back(word);
}

std::optional<NamedNumber> NamedNumbers::Next() {
  words_.clear();
  while (!text_.empty()) {
    if (InName(text_[0]) == 0) {
      if (EndsName(text_[0])) words_.clear();
      text_.remove_prefix(1);
      continue;
    }
    const std::string_view rest = text_;
    const std::string_view word = TakeWord(text_);
    // "number of nan iterations" has no number in it.
    const bool in_phrase = text_.size() > 1 && text_[0] == ' ' && !IsDigit(word.back()) &&
                           !words_.empty() && words_.back() == "of";
    if (IsNumberWord(word) && !in_phrase) return Name(rest);
    AddWord(word);
  }
  return std::nullopt;
}

bool NamedNumbers::HasWord(const Fields& fields, std::string_view text, FieldKind meaning) {
  NamedNumbers reader(fields, text);
  while (!text.empty()) {
    const std::string_view word(text.begin(), std::ranges::find_if_not(text, absl::ascii_isalpha));
    text.remove_prefix(std::max<std::size_t>(word.size(), 1));
    reader.words_ = {word};
    if (!word.empty() && reader.LookUp(0, 1) == meaning) return true;
  }
  return false;
}

}  // namespace firstfault
