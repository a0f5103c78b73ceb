#include "decoder/lines/envelope.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "model/limits.h"
#include "rules/pattern.h"

namespace firstfault {
namespace {

// 2025-03-04T10:00:00.100000001Z stderr F text
std::optional<ContainerRecord> OpenCri(std::string_view line) {
  static const Pattern kHeader(
      R"((?P<time>\d{4}-[\d-]+T[\d:.Z+-]+) std(?P<stream>out|err) (?P<tag>[FP])(?: |$))");
  const auto header = kHeader.AtStart(line);
  if (!header) return std::nullopt;
  return ContainerRecord{.time = std::string(*header->Text("time")),
                         .text = std::string(line.substr(header->whole().size())),
                         .is_stderr = header->Text("stream") == "err",
                         .partial = header->Text("tag") == "P"};
}

// {"log":"text\n","stream":"stderr","time":"2025-03-04T10:00:00.100000001Z"}
std::optional<ContainerRecord> OpenDocker(std::string_view line) {
  const auto object = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
  const auto field = [&](const char* name) {
    return object.contains(name) && object[name].is_string() ? object[name].get<std::string>() : "";
  };
  const std::string stream = field("stream");
  if (stream.empty()) return std::nullopt;
  ContainerRecord record{
      .time = field("time"), .text = field("log"), .is_stderr = stream == "stderr"};
  record.partial = !record.text.ends_with('\n');
  if (!record.partial) record.text.pop_back();
  return record;
}

}  // namespace

std::optional<ContainerRecord> OpenEnvelope(std::string_view line) {
  if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (line.starts_with(R"({"log":)")) return OpenDocker(line);
  const bool dated =
      (line.starts_with('2') || line.starts_with('1')) && line.size() > 4 && line[4] == '-';
  return dated && Contains(line.substr(0, limits::kPrefixBytes), " std") ? OpenCri(line)
                                                                         : std::nullopt;
}

}  // namespace firstfault
