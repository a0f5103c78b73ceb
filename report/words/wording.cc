#include "report/words/wording.h"

#include <fmt/core.h>

#include <cmath>

#include "base/printable.h"
#include "model/values.h"
#include "report/words/order.h"

namespace firstfault {
namespace {

// "f" from "void f<T>(int) [with T = float]".
std::string ShortFunction(const std::string& signature) {
  const std::size_t end = signature.find_first_of("(<");
  if (end == std::string::npos || end == 0 || signature.size() <= 40) return signature;
  const std::string name = signature.substr(0, end);
  const bool lambda = name.starts_with("lambda") || name.ends_with("operator");
  return lambda ? Printable(signature, 40) : name.substr(name.rfind(' ') + 1);
}

}  // namespace

std::string Who(const Identity& identity) {
  const std::string place = identity.host.empty() ? "" : " on " + identity.host;
  if (identity.rank) {
    return fmt::format(
        "rank {}{}{}", *identity.rank, place,
        identity.local_rank ? fmt::format(" (local rank {})", *identity.local_rank) : "");
  }
  const bool prefix_adds = !identity.prefix.empty() && identity.prefix != identity.host;
  if (identity.local_rank) {
    // A prefix of one word is the local rank itself.
    const bool stacked =
        prefix_adds && place.empty() && identity.prefix.find(' ') != std::string::npos;
    return fmt::format("local rank {}{}{}", *identity.local_rank, place,
                       stacked ? " (" + identity.prefix + ")" : "");
  }
  return (prefix_adds ? identity.prefix : "a process") + place;
}

std::string RankRanges(std::span<const std::uint32_t> ranks, std::size_t most) {
  std::string text;
  for (std::size_t start = 0, ranges = 0; start < ranks.size(); ++ranges) {
    if (ranges == most) return fmt::format("{} and {} more", text, ranks.size() - start);
    std::size_t end = start + 1;
    while (end < ranks.size() && ranks[end] == ranks[end - 1] + 1) ++end;
    text += fmt::format("{}{}", text.empty() ? "" : ", ", ranks[start]);
    if (end - start > 1) text += fmt::format("-{}", ranks[end - 1]);
    start = end;
  }
  return text;
}

std::string SiteName(const v1::Finding& finding) {
  const std::string& file = finding.file();
  if (file.empty()) return "an unnamed site";
  return fmt::format("{}:{}", file.substr(file.find_last_of("/\\") + 1), finding.line());
}

std::string PlaceName(const v1::Finding& finding) {
  const std::string& function = finding.function();
  const bool named = !function.empty() && function != "unknown" && function != "(unknown)";
  return SiteName(finding) + (named ? " in " + ShortFunction(function) : "");
}

std::string FrameName(const v1::Frame& frame) {
  const std::string& file = frame.file();
  return fmt::format("{}:{}", file.substr(file.find_last_of("/\\") + 1), frame.line());
}

std::string RanksInWords(std::span<const std::uint32_t> ranks, std::size_t most) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + RankRanges(ranks, most);
}

std::string LineName(const std::string& path, std::uint32_t line) {
  return line == 0 ? path : fmt::format("{}, line {}", path, line);
}

std::string When(const v1::Sighting& seen) {
  const std::optional<absl::Time> time = PreciseTime(seen);
  if (time) return absl::FormatTime("%Y-%m-%d %H:%M:%E1S UTC", *time, absl::UTCTimeZone());
  if (!seen.has_printed_at()) return "";
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", ToTime(seen.printed_at()), absl::UTCTimeZone());
}

std::string Grouped(std::uint64_t number) {
  if (number < 1000) return std::to_string(number);
  return fmt::format("{},{:03}", Grouped(number / 1000), number % 1000);
}

std::string LossInWords(double loss) {
  return std::isnan(loss) ? "NaN" : fmt::format("{:.4g}", loss);
}

std::string SecondsInWords(double seconds) {
  if (seconds < 100) return fmt::format("{:.2g} s", std::min(seconds, 99.0));
  return seconds < 100 * 60 ? fmt::format("{:.0f} min", seconds / 60)
                            : fmt::format("{:.1f} h", seconds / 3600);
}

std::string Count(std::size_t count, std::string_view noun) {
  const std::string_view plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

}  // namespace firstfault
