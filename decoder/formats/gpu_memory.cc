#include "decoder/formats/gpu_memory.h"

#include <optional>
#include <string>

#include "absl/strings/numbers.h"
#include "rules/pattern.h"

namespace firstfault {
namespace {

std::optional<double> GibibytesIn(std::string_view text, const Pattern& phrase) {
  const auto match = phrase.Find(text);
  double size = 0;
  if (!match || !absl::SimpleAtod(std::string(*match->Text("size")), &size)) return std::nullopt;
  const std::string_view unit = *match->Text("unit");
  if (unit == "GiB") return size;
  return unit == "MiB" ? size / 1024 : 0;
}

}  // namespace

bool IsMostlyHeldByOthers(std::string_view message) {
  // A job's own inference engine often takes more than half.
  constexpr double kMost = 0.75;
  static const Pattern kCapacity(R"(total capac\w+ of (?P<size>[\d.]+) (?P<unit>\w+))");
  static const Pattern kFree(R"((?P<size>[\d.]+) (?P<unit>\w+) is free)");
  static const Pattern kOwn(R"(this process has (?P<size>[\d.]+) (?P<unit>\w+))");
  static const Pattern kAllocated(R"((?P<size>[\d.]+) (?P<unit>\w+) is allocated by PyTorch)");
  static const Pattern kReserved(R"((?P<size>[\d.]+) (?P<unit>\w+) is reserved by PyTorch)");
  // In a container, the process does not know its own pid, and lists itself among the others.
  static const Pattern kSeveral(R"(Process \d+ has .*Process \d+ has )");

  const std::optional<double> capacity = GibibytesIn(message, kCapacity);
  const std::optional<double> unused = GibibytesIn(message, kFree);
  const std::optional<double> allocated = GibibytesIn(message, kAllocated);
  std::optional<double> own = GibibytesIn(message, kOwn);
  if (!own && allocated && kSeveral.In(message))
    own = *allocated + GibibytesIn(message, kReserved).value_or(0);
  return capacity && unused && own && *capacity - *unused - *own >= kMost * *capacity;
}

}  // namespace firstfault
