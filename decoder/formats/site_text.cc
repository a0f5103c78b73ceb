#include "decoder/formats/site_text.h"

#include <charconv>
#include <tuple>

#include "base/text.h"
#include "decoder/lines/clean_line.h"
#include "rules/pattern.h"

namespace firstfault {
namespace {

bool IsRooted(std::string_view file) {
  const bool drive = file.size() > 2 && file[1] == ':' && (file[2] == '\\' || file[2] == '/');
  return drive || file.starts_with('/') || file.starts_with("./") || file.starts_with("../");
}

bool HasFolder(std::string_view file) { return file.find_first_of("/\\") != kNowhere; }

// "loss=2.31/src/k.cu" and "done../aten/k.cu" have no space before their path. After other words,
// so has "world/pytorch/k.cu".
std::string_view WithoutGluedText(std::string_view word, bool after_words) {
  static const Pattern kGlued(
      R"((?P<ended>\d+/\d+|[^/\\]*(?:[\x80-\xff\])%,;:!?'"|>]|=[\d.e+-]+|[a-z]\.\.\.)|[\d.e+-]*\d\.?)/|)"
      R"((?P<junk>[^/\\]*?)(?:\.\./|[A-Z]:\\))");
  static const Pattern kBeforeRoot(
      R"((?P<junk>[^/]+)/(?:pytorch|paddle|home|opt|usr|tmp|var|root|mnt|srv|data|workspace|app)/)");
  if (IsRooted(word)) return word;
  auto glued = kGlued.AtStart(word);
  if (!glued && after_words) glued = kBeforeRoot.AtStart(word);
  if (!glued) return word;
  return word.substr(glued->Text("junk").value_or(glued->Text("ended").value_or("")).size());
}

}  // namespace

std::string_view TrailingFile(std::string_view text) {
  constexpr std::string_view kTag = "[CUDA_KERNEL_ASSERT] ";
  if (const std::size_t tag = text.rfind(kTag); tag != kNowhere) {
    // A second path after a function means that the tag began another writer's line.
    if (!Contains(text.substr(tag), ": ")) return text.substr(tag + kTag.size());
  }
  text = AfterProgressBar(text);
  // Python's "<frozen importlib._bootstrap_external>".
  if (text.ends_with('>') && Contains(text, "<")) return text.substr(text.rfind('<'));
  if (constexpr std::string_view kTaichi = "Taichi JIT"; text.ends_with(kTaichi)) {
    return text.substr(text.size() - kTaichi.size());
  }

  const std::size_t last_word = text.find_last_of(" \t") + 1;
  const std::string_view word = WithoutGluedText(text.substr(last_word), last_word > 0);
  if (IsRooted(word) || !HasFolder(word)) return word;
  // "/home/a b/k.cu" and "C:\Program Files\k.cu" have spaces in them.
  for (std::size_t space = last_word; space > 1;) {
    const std::size_t start = text.find_last_of(" \t", space - 2) + 1;
    const std::string_view earlier = text.substr(start, space - 1 - start);
    if (Contains(earlier, ".") && !IsRooted(earlier)) break;
    if (IsRooted(earlier) && earlier.size() > 1 && !earlier.ends_with(':'))
      return text.substr(start);
    space = start;
  }
  return word;
}

std::optional<SiteText> SplitSite(std::string_view head) {
  // No function signature holds ":12: ", so the last one ends the file name.
  for (std::size_t colon = head.rfind(':'); colon != kNowhere;
       colon = colon == 0 ? kNowhere : head.rfind(':', colon - 1)) {
    SiteText site;
    const auto [after, error] =
        std::from_chars(&head[colon] + 1, head.data() + head.size(), site.line);
    std::string_view rest = head.substr(after - head.data());
    if (error != std::errc() ||
        (!rest.starts_with(": ") && Trim(rest) != ":" && Trim(rest) != ",")) {
      continue;
    }
    rest = Trim(rest.substr(1));
    if (!rest.empty() && !rest.ends_with(':')) return std::nullopt;
    if (!rest.empty()) site.function = rest.substr(0, rest.size() - 1);
    // Kokkos names no file, so whatever comes before its ":0: :" is other output.
    const bool nameless = site.line == 0 && site.function == "";
    site.file = nameless ? head.substr(colon, 0) : TrailingFile(head.substr(0, colon));
    site.before = head.substr(0, colon - site.file.size());

    static const Pattern kDamagedFile(R"(^\.?c?uh?$|:\d+$|\.(?:cuh?|hip)\.{0,2}/)");
    static const Pattern kTwoFunctions(R"(block: \[|Assertion|\.(?:cuh?|hip)$)");
    const bool lost_file = site.file.empty() && site.line != 0;
    const std::size_t half = site.file.size() / 2;
    const bool doubled = half > 2 && site.file.substr(0, half) == site.file.substr(half);
    if (lost_file || doubled || kDamagedFile.In(site.file) ||
        kTwoFunctions.In(site.function.value_or("")))
      break;
    return site;
  }
  return std::nullopt;
}

bool HasSourceExtension(std::string_view file) {
  static const Pattern kExtension(R"(\.(?:cuh?|hip|h|hpp|hh|cc|cpp|cxx|inl)$)");
  return kExtension.In(file);
}

bool IsBetterName(std::string_view later, std::string_view first, bool first_opened_log) {
  // Glued text almost never has a root, and a cut leaves one only by chance.
  if (IsRooted(later) != IsRooted(first)) return IsRooted(later);
  return later.size() < first.size() ||
         (first_opened_log && IsRooted(later) && later.size() > first.size());
}

}  // namespace firstfault
