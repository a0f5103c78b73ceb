#include "cli/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/printable.h"
#include "report/words/wording.h"

namespace firstfault {

std::string Table(std::vector<Row> rows, const char* if_empty) {
  if (rows.size() == 1) return fmt::format("{}\n", if_empty);
  std::vector<std::size_t> widths(rows.front().size());
  for (Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}  ", row[i], widths[i]);
    absl::StripTrailingAsciiWhitespace(&line);
    text += line + '\n';
  }
  return text;
}

std::string StepCell(const v1::Progress& progress) {
  const auto of = [](std::uint32_t total) { return total > 0 ? "/" + Grouped(total) : ""; };
  if (progress.has_step()) return Grouped(progress.step()) + of(progress.total_steps());
  if (!progress.has_epoch()) return "-";
  return fmt::format("epoch {:g}{}", progress.epoch(), of(progress.total_epochs()));
}

std::string ConcernsCell(const google::protobuf::RepeatedPtrField<v1::Concern>& concerns) {
  std::vector<std::string> kinds;
  for (const v1::Concern& concern : concerns) kinds.push_back(concern.kind());
  return kinds.empty() ? "-" : fmt::format("{}", fmt::join(kinds, ","));
}

}  // namespace firstfault
