#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>

#include "absl/strings/numbers.h"
#include "agent/saved/exports.h"
#include "base/text.h"
#include "decoder/formats/traceback.h"
#include "decoder/lines/clean_line.h"
#include "rules/pattern.h"

namespace firstfault {
namespace {

// A notebook's text is one string, or a list of them.
std::span<const Field> PiecesOf(const Field* text) {
  if (text == nullptr) return {};
  return text->type == Field::Type::kList ? std::span(text->fields) : std::span(text, 1);
}

void AddOutput(std::string_view text, std::uint32_t number, Export::Record& record) {
  while (!text.empty()) {
    std::string_view line = TakeLine(text);
    if (line.ends_with('\n')) line.remove_suffix(1);
    record.lines.push_back({number, std::string(line)});
  }
}

// The kernel sends what a stream has so far, so a line may go on in the stream's next output.
// `open_line` is that line's place in the record.
void AddStreamText(const Field& piece, std::optional<std::size_t>& open_line,
                   Export::Record& record) {
  std::string_view rest = piece.text;
  if (rest.empty()) return;
  if (open_line) {
    std::string_view ending = TakeLine(rest);
    if (ending.ends_with('\n')) ending.remove_suffix(1);
    record.lines[*open_line].text += ending;
  }
  AddOutput(rest, piece.line, record);
  if (!rest.empty()) open_line = record.lines.size() - 1;
  if (piece.text.ends_with('\n') || piece.text.ends_with('\r')) open_line.reset();
}

// Puts IPython's traceback as Python would have printed it.
void AddError(const Field& error, Export::Record& record) {
  // "File ~/ops.py:27, in pool(x)" and "Cell In[7], line 2"
  static const Pattern kFrame(
      R"((?:File|Cell) (?P<file>[^\n]+?)(?::|, line )(?P<line>\d+)(?:, in (?P<function>[^(\n]+))?)");
  // Before IPython 8: "/srv/ops.py in pool(x)", with an arrow at the line.
  static const Pattern kOldFrame(
      R"((?P<file>\S+|[^\n]+?\.py) in (?P<function>[^(\n]+)(?s:.*?)\n-*> (?P<line>\d+))");
  static const Pattern kSource(R"(\n-*> \d+ +(?P<code>\S.*))");
  const Field* value = error.Find("evalue");
  const std::uint32_t number = value != nullptr ? value->line : error.line;
  record.lines.push_back({number, "Traceback (most recent call last):"});
  for (const Field& piece : PiecesOf(error.Find("traceback"))) {
    const std::string text = CleanLine(piece.text);
    auto frame = kFrame.AtStart(text);
    if (!frame) frame = kOldFrame.AtStart(text);
    if (!frame) continue;
    record.lines.push_back({piece.line, fmt::format("  File \"{}\", line {}, in {}",
                                                    *frame->Text("file"), *frame->Text("line"),
                                                    frame->Text("function").value_or("<module>"))});
    if (const auto source = kSource.Find(text))
      record.lines.push_back({piece.line, fmt::format("    {}", *source->Text("code"))});
  }
  const std::string_view message = error.TextOf("evalue");
  AddOutput(fmt::format("{}{}{}", error.TextOf("ename"), message.empty() ? "" : ": ", message),
            number, record);
}

bool Mentions(const Export::Record& cell, std::string_view text) {
  return std::ranges::any_of(cell.lines, [&](auto& line) { return Contains(line.text, text); });
}

// Whoever runs another cell after an error is trying again, so the latest error counts. But a CUDA
// error lasts as long as the notebook's kernel, and later cells only repeat it.
std::vector<Export::Record> WithAttempts(std::vector<Export::Record> cells) {
  std::uint32_t attempt = 0;
  auto start = cells.begin();
  const Export::Record* failed = nullptr;
  for (auto cell = cells.begin(); cell != cells.end(); ++cell) {
    if (!Mentions(*cell, kTracebackStart)) continue;
    if (failed != nullptr &&
        !(Mentions(*cell, "CUDA error") &&
          (Mentions(*failed, "CUDA error") || Mentions(*failed, "Assertion `")))) {
      for (; &*start <= failed; ++start) start->attempt = attempt;
      ++attempt;
    }
    failed = &*cell;
  }
  for (; attempt > 0 && start != cells.end(); ++start) start->attempt = attempt;
  return cells;
}

}  // namespace

std::vector<Export::Record> NotebookOutputs(const Field& notebook) {
  std::vector<Export::Record> cells;
  std::map<std::uint32_t, std::size_t> by_count;
  for (const Field& cell : PiecesOf(notebook.Find("cells"))) {
    Export::Record record;
    std::map<std::string_view, std::optional<std::size_t>> open_lines;
    for (const Field& output : PiecesOf(cell.Find("outputs"))) {
      if (output.Find("ename") != nullptr) AddError(output, record);
      for (const Field& piece : PiecesOf(output.Find("text")))
        AddStreamText(piece, open_lines[output.TextOf("name")], record);
    }
    if (record.lines.empty()) continue;
    if (std::uint32_t count = 0;
        absl::SimpleAtoi(std::string(cell.TextOf("execution_count")), &count))
      by_count[count] = cells.size();
    cells.push_back(std::move(record));
  }
  // Counts that repeat or are missing come from several kernels, and show no order.
  if (by_count.size() != cells.size()) return WithAttempts(std::move(cells));
  std::vector<Export::Record> as_run;
  as_run.reserve(cells.size());
  for (const auto& [count, index] : by_count) as_run.push_back(std::move(cells[index]));
  return WithAttempts(std::move(as_run));
}

}  // namespace firstfault
