#include "agent/saved/file_form.h"

#include <algorithm>

#include "agent/find/file_names.h"
#include "agent/follow/open_file.h"
#include "agent/saved/exports.h"
#include "agent/saved/flight_dump.h"
#include "rules/pattern.h"

namespace firstfault {
namespace {

// Whether it is nothing but objects and lists, of which the last may be cut off.
bool IsAllJson(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  bool any = false;
  for (std::size_t at = 0; (at = text.find_first_not_of(kSpace, at)) != std::string_view::npos;) {
    if (text[at] != '{' && text[at] != '[') return false;
    const JsonValue value = ParseJsonValue(text.substr(at), 1);
    at += value.bytes;
    any = any || !value.root.fields.empty();
    if (!value.whole) return any && at == text.size();
  }
  return any;
}

// Whether it is a header, and rows that have as many cells.
bool IsAllCsv(std::string_view text) {
  std::size_t rows = 0;
  std::size_t uneven = 0;
  bool last_is_uneven = false;
  ParseCsv(text, 1, [&](const Field& row, std::size_t columns) {
    ++rows;
    last_is_uneven = row.fields.size() != columns;
    uneven += last_is_uneven ? 1 : 0;
    return uneven < 2;
  });
  // The last row may be cut off.
  return rows > uneven && uneven == (last_is_uneven ? 1 : 0);
}

// Settings and tables of metrics seldom have an error or a series of times.
bool MayHoldLogLines(std::string_view text) {
  static const Pattern kSign(R"(Traceback|Error: |(?:\d\d:\d\d:\d\d(?s:.*)){3})");
  return kSign.In(text);
}

}  // namespace

FileForm FormOf(std::string_view path, bool named, std::string_view start) {
  using Kind = FileForm::Kind;
  if (LooksLikeFlightDump(start)) return {Kind::kFlightDump};
  if (ParseExport(start)) return {Kind::kExport};
  const std::string_view name = WithoutCompression(BaseName(path));
  // A tar whose first header is damaged is mostly text.
  if (LooksBinary(start) || MayBeArchive(name)) {
    if (!named && !SurelyLog(name) && !MayBeArchive(name)) return {Kind::kOther};
    return {Kind::kText,
            "it is neither a plain log nor an archive that can be read; it may be damaged, or "
            "packed in another way"};
  }
  if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
  if (IsDockerLog(start)) return {Kind::kText};
  FileForm form{named || LooksLikeLog(name) ? Kind::kText : Kind::kOther};
  if ((NamedAsData(name) || IsAllJson(start) || IsAllCsv(start)) &&
      (named || MayHoldLogLines(start))) {
    form.doubt = form.kind == Kind::kText ? "it is JSON or CSV of an unknown form, and was read as "
                                            "plain text, so a failure may be missed"
                                          : "it is JSON of an unknown form, and was passed over";
  }
  return form;
}

}  // namespace firstfault
