#include "decoder/lines/clean_line.h"

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "rules/pattern.h"

namespace firstfault {

namespace {

// Of the escape sequence that starts `text`: a control sequence, a command to the terminal or a
// choice of character set. A lone escape has one byte.
std::size_t EscapeBytes(std::string_view text) {
  const auto within = [&](std::size_t at, char low, char high) {
    return at < text.size() && text[at] >= low && text[at] <= high;
  };
  if (within(1, '[', '[')) {
    std::size_t end = 2;
    while (within(end, '0', '?')) ++end;
    while (within(end, ' ', '/')) ++end;
    return within(end, '@', '~') ? end + 1 : 1;
  }
  if (within(1, ']', ']')) {
    const std::size_t end = text.find_first_of("\a\x1b", 2);
    if (end == kNowhere) return 1;
    return text[end] == '\a' ? end + 1 : within(end + 1, '\\', '\\') ? end + 2 : 1;
  }
  return within(1, '(', ')') && (within(2, '0', '9') || within(2, 'A', 'Z')) ? 3 : 1;
}

void CopyVisible(std::string_view line, std::string& visible) {
  visible.clear();
  visible.reserve(line.size());
  for (std::size_t at = line.find('\x1b'); at != kNowhere; at = line.find('\x1b')) {
    visible += line.substr(0, at);
    line.remove_prefix(at + EscapeBytes(line.substr(at)));
  }
  visible += line;
  if (visible.find('\0') != kNowhere) std::erase(visible, '\0');
  // Web pages turn spaces into these.
  if (Contains(visible, "\xC2\xA0")) absl::StrReplaceAll({{"\xC2\xA0", " "}}, &visible);
}

// Whether "[12:" is anywhere in the text.
bool MayHaveBar(std::string_view text) {
  for (std::size_t at = text.find('['); at != kNowhere; at = text.find('[', at)) {
    const std::size_t digits = ++at;
    while (at < text.size() && IsDigit(text[at])) ++at;
    if (at > digits && text.substr(at).starts_with(':')) return true;
  }
  return false;
}

}  // namespace

std::string_view CleanLine(std::string_view line, std::string& room) {
  static const Pattern kRayRepeats(R"( \[repeated \d+x across cluster\])");
  constexpr std::string_view kBom = "\xEF\xBB\xBF";

  if (line.starts_with(kBom)) line.remove_prefix(kBom.size());
  if (line.find('\x1b') != kNowhere || line.find('\0') != kNowhere ||
      line.find('\xC2') != kNowhere) {
    CopyVisible(line, room);
    line = room;
  }
  line = WithoutReturns(line);
  if (Contains(line, "x across cluster]")) {
    if (const auto note = kRayRepeats.Find(line)) return {line.data(), note->whole().data()};
  }
  return line;
}

bool HasProgressBar(std::string_view text) { return AfterProgressBar(text).size() != text.size(); }

std::string WithFewerUpdates(std::string_view line) {
  constexpr std::size_t kEvery = 16;
  constexpr std::size_t kKeptAtEachEnd = 3;
  const std::vector<absl::string_view> updates =
      absl::StrSplit(absl::string_view(line.data(), line.size()), '\r');
  std::string fewer;
  for (std::size_t i = 0; i < updates.size(); ++i) {
    const std::string_view update(updates[i].data(), updates[i].size());
    const bool inside = i >= kKeptAtEachEnd && i + kKeptAtEachEnd < updates.size();
    if (inside && i % kEvery != 0 && Trim(update).ends_with(']') && Contains(update, "%|"))
      continue;
    fewer.append(update) += '\r';
  }
  return fewer;
}

std::string_view AfterProgressBar(std::string_view text) {
  // "[00:03<04:31,  1.33it/s, loss=2.31]" ends tqdm's bar, with or without a total.
  static const Pattern kBarEnd(R"(\[\d[\d:]*:\d\d(?:<[\d:?]+)?, [^\]]*\])");
  if (!MayHaveBar(text)) return text;
  while (const auto bar = kBarEnd.Find(text)) {
    text.remove_prefix(bar->whole().data() + bar->whole().size() - text.data());
  }
  return text;
}

}  // namespace firstfault
