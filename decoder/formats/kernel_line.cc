#include "decoder/formats/kernel_line.h"

#include <fmt/core.h>

#include "absl/time/time.h"
#include "base/text.h"
#include "model/limits.h"
#include "model/work.h"
#include "rules/pattern.h"

namespace firstfault {

std::optional<std::int64_t> KernelTimeOf(std::string_view text) {
  // "Mar  4 03:14:15", "[Tue Mar  4 03:14:15 2025]", "[  283.918090]" or "4,1021,283918090,-;"
  static const Pattern kTime(
      R"((?:\[\w{3} )?(?P<date>\w{3} [ \d]\d \d\d:\d\d:\d\d)|\[ *(?P<seconds>\d+)\.\d+\]|)"
      R"(\d+,\d+,(?P<seconds>\d+)\d{6},)");
  if (!kTime.Starts(text)) return std::nullopt;
  const auto match = kTime.AtStart(text);
  const std::optional<std::string_view> date = match->Text("date");
  if (!date) return match->Signed("seconds");
  absl::Time time;
  if (!absl::ParseTime("%Y %b %d %H:%M:%S", fmt::format("{} {}", kYearOfSyslog, *date), &time,
                       nullptr))
    return std::nullopt;
  return absl::ToUnixSeconds(time);
}

std::optional<absl::Time> KernelDateOf(std::string_view text) {
  // "[Tue Mar  4 03:14:15 2025]", or "kern  :warn  : 2025-03-04T03:14:15,498559+00:00"
  static const Pattern kDate(
      R"((?:\w+ *:\w+ *: )?(?:\[\w{3} (?P<date>\w{3} [ \d]\d \d\d:\d\d:\d\d 2\d{3})\]|)"
      R"((?P<date>2\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d),))");
  const auto match = kDate.AtStart(text);
  if (!match) return std::nullopt;
  for (const char* format : {"%b %d %H:%M:%S %Y", "%Y-%m-%dT%H:%M:%S"}) {
    absl::Time time;
    if (absl::ParseTime(format, std::string(*match->Text("date")), &time, nullptr)) return time;
  }
  return std::nullopt;
}

void ReadKernelLine(std::string_view text, v1::Evidence& evidence) {
  static const Pattern kHost(R"((?:^| )(?P<host>[A-Za-z][\w.-]{0,200}) kernel: )");
  static const Pattern kGpu(
      R"((?:Xid \((?:PCI:)?(?P<bus>[\w:.]{1,16})[^)]*\)|NVRM: (?:The NVIDIA )?GPU (?:at )?(?P<bus>\w+:\w+:\w+))(?:.*?\bpid=(?P<pid>\d+))?(?:.*\[firstfault: (?P<name>[^\]]*)\])?)");
  evidence.set_impersonal(true);
  if (const auto seconds = KernelTimeOf(text)) evidence.set_kernel_time(*seconds);
  if (const auto match = kHost.Find(text)) evidence.set_host(std::string(*match->Text("host")));
  const auto gpu = kGpu.Find(text);
  if (!gpu) return;
  evidence.set_gpu(std::string(*gpu->Text("bus")));
  if (const auto pid = gpu->Number("pid")) evidence.set_pid(*pid);
  const std::optional<std::string_view> name = gpu->Text("name");
  evidence.set_says(ToField(fmt::format("{}, at {}{}", evidence.says(), evidence.gpu(),
                                        name ? fmt::format(" ({})", *name) : ""),
                            limits::kSentenceBytes));
}

}  // namespace firstfault
