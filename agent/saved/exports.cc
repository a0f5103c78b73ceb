#include "agent/saved/exports.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "decoder/lines/clean_line.h"
#include "rules/pattern.h"

namespace firstfault {
namespace {

// A JSON object or CSV row is a record if it has all the fields that a row names.
struct RecordForm {
  std::string_view text;
  // Empty for records that have none.
  std::string_view time;
  // For a form whose other fields are common in any data.
  std::string_view mark;
};

constexpr RecordForm kRecordForms[] = {
    // CloudWatch: {"timestamp": 1741082045000, "message": "...", "logStreamName": "..."}
    // Datadog's API has the same in each log's "attributes".
    {"message", "timestamp"},
    // Logs Insights: @timestamp,@message,@logStream
    {"@message", "@timestamp"},
    // logcli, Grafana and W&B: {"labels": {...}, "line": "...", "timestamp": "..."}
    {"line", "timestamp"},
    // Grafana's CSV: "Date","Time","Line","tsNs","id"
    {"Line", "tsNs"},
    {"Line", "Time"},
    // Fluent Bit: {"time": "...", "log": "...", "kubernetes": {"pod_name": "...", "host": "..."}}
    {"log", "time"},
    {"log", "date"},
    {"log", "@timestamp"},
    {"log", "timestamp"},
    // Fluent Bit with no time: {"container_id": "...", "source": "stderr", "log": "..."}
    {"log", "", "container_id"},
    {"log", "", "kubernetes"},
    {"log", "", "stream"},
    // Google Cloud Logging: {"textPayload": "...", "timestamp": "...", "resource": {...}}
    {"textPayload", "timestamp"},
    {"jsonPayload", "timestamp"},
    {"jsonPayload.message", "timestamp"},
    // Datadog's CSV: Date,Host,Service,Content
    {"Content", "Date"},
    {"Message", "Date"},
    // Datadog's archives: {"_id": "...", "date": "...", "host": "...", "message": "..."}
    {"message", "date", "_id"},
};

// Where the text is, in a shipper's or a logger's object that is itself the text of a record.
constexpr std::array<std::string_view, 3> kInnerTextFields = {"log", "message", "msg"};

// A line of text is a record if it starts with one of these.
struct LineForm {
  enum class Order : std::uint8_t {
    kOldestFirst,
    kNewestFirst,
    // Any log may look like this, and needs no help unless it is upside down.
    kPlainLog,
  };
  const char* pattern;
  // What to assume if the records do not show their order.
  Order order = Order::kOldestFirst;
};

constexpr LineForm kLineForms[] = {
    // logcli: 2025-03-04T10:00:05Z {pod="trainer-1"}   text
    {R"re((?P<time>\d{4}-[\d-]+T\S+) \{(?P<labels>(?:\w+="(?:[^"\\]|\\.)*"(?:, )?)*)\} *)re",
     LineForm::Order::kNewestFirst},
    // Grafana: 1741082405000<tab>2025-03-04T10:00:05.000Z<tab>text
    {R"((?P<time>1\d{12})\t(?:\d{4}-\S+Z\t)?)", LineForm::Order::kNewestFirst},
    // Fluent Bit's file output: tag: [1741082405.104000000, {"log":"text"}]
    {R"([\w.-]+: \[(?P<time>1\d{9}\.\d+), )"},
    // 2025-03-04 10:00:05.104 text
    {R"((?P<time>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)(?:[ \t]|$))",
     LineForm::Order::kPlainLog},
};

constexpr auto kWriterLabels = std::to_array<std::string_view>(
    {"logStreamName", "@logStream", "namespace", "namespace_name", "pod", "pod_name", "container",
     "container_id", "container_name", "instance_id", "task_name", "filename", "host", "Host",
     "service", "Service", "label"});
// A plain `host` may be the one that shipped a file from a shared folder.
constexpr auto kHostLabels = std::to_array<std::string_view>(
    {"node_name", "node", "k8s_node_name", "kube_node", "compute.googleapis.com/resource_name"});
// Where a program's own JSON logger puts a traceback.
constexpr std::array<std::string_view, 2> kTracebackFields = {"exc_info", "exception"};

// Lines above an export's first record.
constexpr std::uint32_t kLongestBanner = 10;
// With fewer records than one in this many lines, it is a log that happens to hold some.
constexpr std::size_t kMostLinesToARecord = 50;

struct RecordTime {
  absl::Time time = absl::InfinitePast();
  // As a line's prefix.
  std::string prefix;
};

// A date, or a number of seconds or of their thousandths, millionths or billionths.
RecordTime ParseRecordTime(std::string_view field) {
  const std::string text(field);
  absl::Time time;
  if (absl::Duration since; Contains(text, ".") && absl::ParseDuration(text + "s", &since)) {
    if (since < absl::Seconds(1e9) || since > absl::Seconds(9e9)) return {};
    time = absl::UnixEpoch() + since;
  } else if (std::int64_t count = 0; absl::SimpleAtoi(text, &count)) {
    if (count < 1'000'000'000) return {};
    while (count < 9'000'000'000'000'000) count *= 1000;
    time = absl::FromUnixNanos(count);
  } else if (!absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) {
    if (!absl::ParseTime("%Y-%m-%d %H:%M:%E*S", absl::StrReplaceAll(text, {{"T", " "}}), &time,
                         nullptr))
      return {};
    return {time, absl::FormatTime("%Y-%m-%d %H:%M:%E*S ", time, absl::UTCTimeZone())};
  }
  return {time, absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ ", time, absl::UTCTimeZone())};
}

void NoteLabel(std::string_view group, std::string_view name, std::string_view value,
               Export::Record& record) {
  // Google's CSV names a column by its whole path: resource.labels.pod_name
  for (const std::string_view path : {"resource.", "labels.", "\""}) {
    if (name.starts_with(path)) name.remove_prefix(path.size());
  }
  if (name.ends_with('"')) name.remove_suffix(1);
  const bool is_host =
      std::ranges::count(kHostLabels, name) > 0 || (group == "kubernetes" && name == "host");
  if (is_host && !value.empty()) record.host = value;
  if (!value.empty() && (is_host || std::ranges::count(kWriterLabels, name) > 0))
    record.writer.append(" ").append(value);
}

void NoteLabels(const Field& object, Export::Record& record) {
  for (const Field& field : object.fields) {
    if (field.type == Field::Type::kObject) NoteLabels(field, record);
    if (field.type == Field::Type::kText) NoteLabel(object.name, field.name, field.text, record);
    // Datadog: "tags": ["pod_name:trainer-1"]
    for (const Field& tag :
         field.name == "tags" ? std::span(field.fields) : std::span<const Field>()) {
      const std::string_view text = tag.text;
      const std::size_t colon = text.find(':');
      if (colon != std::string_view::npos)
        NoteLabel("", text.substr(0, colon), text.substr(colon + 1), record);
    }
    // Grafana's CSV has them all in one cell.
    if (field.name == "labels" && field.text.starts_with('{'))
      NoteLabels(ParseJsonValue(field.text, 0).root, record);
  }
}

// How many signs there are that the records run backwards, and that they run forwards.
struct Signs {
  std::size_t back = 0;
  std::size_t forward = 0;
};

Signs SignsInTimes(const std::vector<Export::Record>& records, bool within_writers) {
  Signs signs;
  std::map<std::string_view, absl::Time> last;
  for (const Export::Record& record : records) {
    const std::string_view writer = within_writers ? record.writer : std::string_view();
    absl::Time& before = last.try_emplace(writer, record.time).first->second;
    signs.back += record.time < before ? 1 : 0;
    signs.forward += record.time > before ? 1 : 0;
    before = record.time;
  }
  return signs;
}

// A traceback's heading comes just before its first frame.
Signs SignsInTracebacks(const std::vector<Export::Record>& records) {
  constexpr std::string_view kHeading = "Traceback (most recent call last)";
  constexpr std::string_view kFrame = "File \"";
  Signs signs;
  std::map<std::string_view, std::string_view> last;
  for (const Export::Record& record : records) {
    const std::string_view text = record.lines.front().text;
    const std::string_view before = std::exchange(last[record.writer], text);
    signs.back += Contains(before, kFrame) && Contains(text, kHeading) ? 1 : 0;
    signs.forward += Contains(before, kHeading) && Contains(text, kFrame) ? 1 : 0;
  }
  return signs;
}

// Times may be in whole seconds, and a job's last lines often share one.
bool IsNewestFirst(const std::vector<Export::Record>& records, LineForm::Order usual) {
  const Signs times = SignsInTimes(records, /*within_writers=*/true);
  const Signs tracebacks = SignsInTracebacks(records);
  if (usual == LineForm::Order::kPlainLog) {
    return (times.back >= 2 && times.back >= 10 * times.forward) ||
           (times.forward == 0 && tracebacks.back > tracebacks.forward);
  }
  for (const Signs& signs : {times, tracebacks, SignsInTimes(records, /*within_writers=*/false)}) {
    if (signs.back != signs.forward) return signs.back > signs.forward;
  }
  return usual == LineForm::Order::kNewestFirst;
}

// A record's fields. A CSV row has a column for each kind of text, and fills only one.
struct RecordFields {
  const Field* text = nullptr;
  std::string_view time;
};

RecordFields FieldsOfRecord(const Field& object) {
  RecordFields found;
  for (const RecordForm& form : kRecordForms) {
    const auto has = [&](std::string_view name) {
      return name.empty() || object.Find(name) != nullptr;
    };
    const Field* text = object.Find(form.text);
    if (text == nullptr || !has(form.time) || !has(form.mark)) continue;
    if (text->type != Field::Type::kText && text->type != Field::Type::kObject) continue;
    found = {text, form.time.empty() ? "" : object.TextOf(form.time)};
    if (!text->text.empty() || !text->fields.empty()) break;
  }
  return found;
}

// As FieldsOfRecord, for an object within a record, which needs no time of its own.
RecordFields FieldsOfInnerRecord(const Field& object) {
  if (const RecordFields whole = FieldsOfRecord(object); whole.text != nullptr) return whole;
  for (const std::string_view name : kInnerTextFields) {
    const Field* text = object.Find(name);
    if (text != nullptr && text->type == Field::Type::kText) return {text};
  }
  return {};
}

class ExportParser {
 public:
  explicit ExportParser(std::string_view text) : rest_(text) {}

  std::optional<Export> Parse() {
    while (!rest_.empty()) {
      if (export_.records.empty() && banner_.size() > kLongestBanner) return std::nullopt;
      if (!TakeJson() && !TakeCsv()) TakeText();
    }
    std::vector<Export::Record>& records = export_.records;
    if (records.empty() || other_lines_ > kMostLinesToARecord * records.size()) return std::nullopt;
    const auto usual = line_form_ ? kLineForms[*line_form_].order : LineForm::Order::kOldestFirst;
    const bool newest_first = IsNewestFirst(records, usual);
    if (!newest_first && usual == LineForm::Order::kPlainLog) return std::nullopt;
    // Records with the same time are upside down too.
    if (newest_first) std::ranges::reverse(records);
    std::ranges::stable_sort(records, {}, &Export::Record::time);
    if (!banner_.empty())
      records.front().lines.insert(records.front().lines.begin(), banner_.begin(), banner_.end());
    return std::move(export_);
  }

 private:
  void Skip(std::size_t bytes) {
    line_ += static_cast<std::uint32_t>(std::ranges::count(rest_.substr(0, bytes), '\n'));
    rest_.remove_prefix(bytes);
  }

  bool TakeJson() {
    static const Pattern kStart(R"([ \t]*(?:\{|\[\s*[\[{]))");
    if (line_form_ || !kStart.Starts(rest_)) return false;
    const JsonValue value = ParseJsonValue(rest_, line_);
    const std::size_t before = export_.records.size();
    Search(value.root);
    if (export_.records.size() == before) return false;
    export_.damaged |= !value.whole;
    Skip(value.bytes);
    return true;
  }

  bool TakeCsv() {
    if (!export_.records.empty()) return false;
    ParseCsv(rest_, line_, [&](const Field& row, std::size_t /*columns*/) {
      AddIfRecord(row, /*newlines_count=*/true);
      return !export_.records.empty();
    });
    if (!export_.records.empty()) rest_ = {};
    return !export_.records.empty();
  }

  void TakeText() {
    static const auto forms = [] {
      std::vector<Pattern> compiled;
      for (const LineForm& form : kLineForms) compiled.emplace_back(form.pattern);
      return compiled;
    }();
    static const Pattern kLabel(R"re((?P<name>\w+)="(?P<value>[^"]*)")re");
    std::string_view raw = TakeLine(rest_);
    if (raw.ends_with('\n')) raw.remove_suffix(1);
    const std::uint32_t number = line_++;
    const std::string line = CleanLine(raw);
    if (Trim(line).empty()) return;

    for (std::size_t i = 0; i < forms.size(); ++i) {
      const auto match =
          export_.records.empty() || line_form_ == i ? forms[i].AtStart(line) : std::nullopt;
      if (!match) continue;
      line_form_ = i;
      Field labels;
      std::string_view list = match->Text("labels").value_or("");
      while (const auto label = kLabel.Find(list)) {
        labels.fields.push_back({.type = Field::Type::kText,
                                 .name = std::string(*label->Text("name")),
                                 .text = std::string(*label->Text("value"))});
        list.remove_prefix(label->whole().data() + label->whole().size() - list.data());
      }
      return Add(*match->Text("time"), {.line = number, .text = line.substr(match->whole().size())},
                 labels, false);
    }
    // The rest of a message, or what a program printed past its logger.
    ++other_lines_;
    (export_.records.empty() ? banner_ : export_.records.back().lines).push_back({number, line});
  }

  void Search(const Field& value) {
    const Field* labels = value.Find("stream");
    const Field* entries = value.Find("values");
    if (labels != nullptr && entries != nullptr) {
      // Loki's API: {"stream": {"pod": "..."}, "values": [["1741082405000000000", "..."]]}
      for (const Field& entry : entries->fields) {
        if (entry.fields.size() >= 2) Add(entry.fields[0].text, entry.fields[1], *labels, false);
      }
    } else if (!value.fields.empty() && value.fields[0].Find("field") != nullptr) {
      // Logs Insights' API: [{"field": "@timestamp", "value": "..."}, ...]
      Field row;
      for (const Field& cell : value.fields) {
        if (const Field* content = cell.Find("value"))
          row.fields.emplace_back(*content).name = cell.TextOf("field");
      }
      AddIfRecord(row, false);
    } else if (!AddIfRecord(value, false)) {
      for (const Field& field : value.fields) Search(field);
    }
  }

  bool AddIfRecord(const Field& object, bool newlines_count) {
    const RecordFields fields = FieldsOfRecord(object);
    if (fields.text == nullptr) return false;
    Add(fields.time, *fields.text, object, newlines_count);
    return true;
  }

  void Add(std::string_view time, const Field& text, const Field& labels, bool newlines_count) {
    const absl::Time before =
        export_.records.empty() ? absl::InfinitePast() : export_.records.back().time;
    NoteLabels(labels, export_.records.emplace_back());
    AddText(ParseRecordTime(time), text, labels, newlines_count);
    // A record with no time keeps its place.
    if (export_.records.back().time == absl::InfinitePast()) export_.records.back().time = before;
  }

  // `text` is a field of `holder`. It may be a shipper's or a logger's record in turn.
  void AddText(const RecordTime& when, const Field& text, const Field& holder,
               bool newlines_count) {
    Export::Record& record = export_.records.back();
    Field parsed;
    if (text.text.starts_with('{')) parsed = ParseJsonValue(text.text, text.line).root;
    const Field& object = text.fields.empty() ? parsed : text;
    if (const RecordFields inner = FieldsOfInnerRecord(object); inner.text != nullptr) {
      NoteLabels(parsed, record);
      const RecordTime own = ParseRecordTime(inner.time);
      AddText(own.prefix.empty() ? when : own, *inner.text, object, false);
    } else {
      record.time = when.time;
      AddLines(when, text, newlines_count);
    }
    for (const std::string_view name : kTracebackFields) {
      const Field* traceback = holder.Find(name);
      if (traceback != nullptr && !traceback->text.empty())
        AddLines(when, *traceback, newlines_count);
    }
  }

  void AddLines(const RecordTime& when, const Field& text, bool newlines_count) {
    // SageMaker writes control characters as syslog does.
    const std::string plain =
        absl::StrReplaceAll(text.text, {{"#015", "\r"}, {"#011", "\t"}, {"#033[", "\x1b["}});
    std::string_view rest = plain;
    // A shipper with no parser for the kubelet's files leaves their header on each line.
    static const Pattern kKubelet(R"(\d{4}-[\d-]+T[\d:.Z+-]+ std(?:out|err) [FP] )");
    if (const auto header = kKubelet.AtStart(rest)) rest.remove_prefix(header->whole().size());
    std::uint32_t number = text.line;
    do {
      std::string_view line = TakeLine(rest);
      if (line.ends_with('\n')) line.remove_suffix(1);
      export_.records.back().lines.push_back({number, when.prefix + std::string(line)});
      if (newlines_count) ++number;
    } while (!rest.empty());
  }

  std::string_view rest_;
  std::uint32_t line_ = 1;
  Export export_;
  std::vector<Export::Line> banner_;
  std::size_t other_lines_ = 0;
  // Of its first record, if that was a line of text.
  std::optional<std::size_t> line_form_;
};

}  // namespace

bool IsDockerLog(std::string_view text) {
  if (!text.starts_with(R"({"log":)")) return false;
  // Fluent Bit's records may start the same, but have other fields.
  const JsonValue first = ParseJsonValue(text, 1);
  return !first.whole || (first.root.Find("stream") != nullptr &&
                          std::ranges::all_of(first.root.fields, [](const Field& field) {
                            return field.name == "log" || field.name == "stream" ||
                                   field.name == "time" || field.name == "attrs";
                          }));
}

std::optional<Export> ParseExport(std::string_view text) {
  static const Pattern kNotebook(
      R"re(\s*\{\s*"(?:cells"\s*:\s*\[|nbformat|metadata"(?s:.*)"(?:kernelspec|language_info|cell_type)"))re");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (IsDockerLog(text)) return std::nullopt;
  if (!kNotebook.Starts(text)) return ExportParser(text).Parse();
  const JsonValue notebook = ParseJsonValue(text, 1);
  return Export{NotebookOutputs(notebook.root), !notebook.whole};
}

}  // namespace firstfault
