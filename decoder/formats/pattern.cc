#include "decoder/formats/pattern.h"

#include "absl/strings/numbers.h"
#include "base/text.h"

namespace firstfault {
namespace {

RE2::Options ByteOptions() {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  // Bounds the states that hostile input can make RE2 cache.
  options.set_max_mem(1 << 20);
  return options;
}

template <class Integer>
std::optional<Integer> Parse(std::optional<std::string_view> text) {
  Integer number = 0;
  if (!text || !absl::SimpleAtoi({text->data(), text->size()}, &number)) return std::nullopt;
  return number;
}

// Whether the pattern cannot tell one digit from another, since it names none but in a count
// ("{2,4}") or in a class's "0-9".
bool IsBlindToDigits(std::string_view source) {
  for (bool in_class = false; !source.empty();) {
    const char first = source[0];
    if (IsDigit(first) && !(in_class && source.starts_with("0-9"))) return false;
    in_class = first == '[' || (in_class && first != ']');
    const std::size_t end = source.find_first_not_of("0123456789,", 1);
    const bool count = !in_class && first == '{' && end != kNowhere && source[end] == '}';
    const bool escape = first == '\\' && source.size() > 1 && !IsDigit(source[1]);
    source.remove_prefix(count ? end : escape ? 2 : IsDigit(first) ? 3 : 1);
  }
  return true;
}

}  // namespace

std::optional<std::string_view> Pattern::Match::Text(std::string_view name) const {
  for (const auto& [group_name, index] : names_) {
    const auto [start, size] = groups_[index];
    if (start != Place::kAbsent && group_name == name) return std::string_view(text_ + start, size);
  }
  return std::nullopt;
}

std::optional<std::uint32_t> Pattern::Match::Number(std::string_view name) const {
  return Parse<std::uint32_t>(Text(name));
}

std::optional<std::int64_t> Pattern::Match::Signed(std::string_view name) const {
  return Parse<std::int64_t>(Text(name));
}

Pattern::Pattern(std::string_view pattern) { compiled_->source = pattern; }

void Pattern::Compile() const {
  Compiled& it = *compiled_;
  std::call_once(it.once, [&] {
    it.regex.emplace(it.source, ByteOptions());
    for (const auto& [group, name] : it.regex->CapturingGroupNames())
      it.names.push_back({name, group});
    static std::atomic<std::uint64_t> compiled_so_far = 0;
    it.number = ++compiled_so_far;
    it.blind_to_digits = IsBlindToDigits(it.source);
    it.ready.store(true, std::memory_order_release);
  });
}

std::string Pattern::error() const {
  if (regex().NumberOfCapturingGroups() > kMaxGroups) return "it has more than 15 groups";
  return regex().error();
}

bool Pattern::In(std::string_view text) const {
  return regex().Match(text, 0, text.size(), RE2::UNANCHORED, nullptr, 0);
}

bool Pattern::Starts(std::string_view text) const {
  return regex().Match(text, 0, text.size(), RE2::ANCHOR_START, nullptr, 0);
}

Pattern::Places Pattern::Locate(std::string_view text, RE2::Anchor anchor) const {
  std::array<re2::StringPiece, kMaxGroups + 1> groups;
  const int last = regex().NumberOfCapturingGroups();
  Places places;
  if (!regex().Match(text, 0, text.size(), anchor, groups.data(), last + 1)) return places;
  for (int i = 0; i <= last; ++i) {
    if (i > 0 && groups[i].data() == nullptr) continue;
    places[i] = {static_cast<std::uint32_t>(groups[i].data() - text.data()),
                 static_cast<std::uint32_t>(groups[i].size())};
  }
  return places;
}

std::optional<Pattern::Match> Pattern::MatchIn(std::string_view text, const Places& places) const {
  if (places[0].start == Place::kAbsent) return std::nullopt;
  return std::optional<Match>(std::in_place, compiled().names, text.data(), places);
}

MemoKey Pattern::KeyOf(const Shaped& text) const {
  const Compiled& it = compiled();
  return (it.blind_to_digits ? text.key() : MemoKey::Exact(text)).With(it.number);
}

bool Pattern::InAgain(const Shaped& text) const {
  thread_local ShapeMemo<bool, 1750> memo;
  return memo.Recall(KeyOf(text), [&] { return In(text); });
}

std::optional<Pattern::Match> Pattern::FindAgain(const Shaped& text) const {
  thread_local ShapeMemo<Places, 875> memo;
  return MatchIn(text, memo.Recall(KeyOf(text), [&] { return Locate(text, RE2::UNANCHORED); }));
}

}  // namespace firstfault
