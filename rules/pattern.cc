#include "rules/pattern.h"

#include "absl/strings/numbers.h"

namespace firstfault {
namespace {

template <class Integer>
std::optional<Integer> ParseInteger(std::optional<std::string_view> text) {
  Integer number = 0;
  if (!text || !absl::SimpleAtoi({text->data(), text->size()}, &number)) return std::nullopt;
  return number;
}

}  // namespace

std::optional<std::string_view> Pattern::Match::Text(std::string_view name) const {
  for (const auto& [group_name, index] : names_) {
    const re2::StringPiece group = groups_[index];
    if (group.data() != nullptr && group_name == name)
      return std::string_view(group.data(), group.size());
  }
  return std::nullopt;
}

std::optional<std::uint32_t> Pattern::Match::Number(std::string_view name) const {
  return ParseInteger<std::uint32_t>(Text(name));
}

std::optional<std::int64_t> Pattern::Match::Signed(std::string_view name) const {
  return ParseInteger<std::int64_t>(Text(name));
}

RE2::Options Pattern::Options() {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  // Bounds the states that hostile input can make RE2 cache.
  options.set_max_mem(1 << 20);
  return options;
}

Pattern::Pattern(std::string_view pattern) { compiled_->source = pattern; }

const Pattern::Compiled& Pattern::compiled() const {
  Compiled& it = *compiled_;
  std::call_once(it.once, [&] {
    it.regex.emplace(it.source, Options());
    for (const auto& [group, name] : it.regex->CapturingGroupNames())
      it.names.push_back({name, group});
  });
  return it;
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

std::optional<Pattern::Match> Pattern::Run(std::string_view text, RE2::Anchor anchor) const {
  const Compiled& it = compiled();
  std::optional<Match> match(std::in_place);
  match->names_ = it.names;
  if (!it.regex->Match(text, 0, text.size(), anchor, match->groups_.data(),
                       it.regex->NumberOfCapturingGroups() + 1)) {
    match.reset();
  }
  return match;
}

}  // namespace firstfault
