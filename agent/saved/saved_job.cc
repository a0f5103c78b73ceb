#include "agent/saved/saved_job.h"

#include <algorithm>

#include "agent/find/file_names.h"
#include "agent/follow/open_file.h"
#include "agent/saved/exports.h"
#include "base/text.h"
#include "model/values.h"

namespace firstfault {
namespace {

// An export is held whole, to be put in order.
constexpr std::size_t kLargestExport = 256 << 20;

using LineTables = std::map<std::string, std::vector<std::uint32_t>>;

std::string ShownPath(const std::string& path) { return path == "-" ? "stdin" : path; }

template <class Place>
void RenumberPlace(const LineTables& tables, google::protobuf::Message& message) {
  auto* place = google::protobuf::DynamicCastToGenerated<Place>(&message);
  const auto table = place == nullptr ? tables.end() : tables.find(place->path());
  if (table != tables.end() && place->line() > 0 && place->line() <= table->second.size())
    place->set_line(table->second[place->line() - 1]);
}

void Renumber(const LineTables& tables, google::protobuf::Message& message) {
  RenumberPlace<v1::Sighting>(tables, message);
  RenumberPlace<v1::Cause::Line>(tables, message);
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr || field->is_map()) continue;
    if (!field->is_repeated()) Renumber(tables, *reflection.MutableMessage(&message, field));
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      Renumber(tables, *reflection.MutableRepeatedMessage(&message, field, i));
  }
}

}  // namespace

absl::Status SavedJob::Decode(const SavedLog& saved, const Advance& advance) {
  v1::LogIdentity identity = reader_.naming.Name(saved.place).identity;
  identity.mutable_stream()->set_job_id(id_);
  identity.mutable_stream()->set_log(ToField(saved.name));
  std::vector<std::string> names;
  names.reserve(saved.files.size());
  for (const auto& paths : saved.files) names.push_back(ShownPath(paths.front()));

  FedLog log(reader_, identity, names);
  bool used = false;
  for (std::size_t source = 0; source < names.size(); ++source) {
    for (const std::string& path : saved.files[source]) {
      if (path != saved.files[source].front()) log.StartFile(source, path);
      const absl::StatusOr<bool> read = Read(path, saved.named, log, source, advance);
      if (!read.ok()) return read.status();
      used |= *read;
    }
  }
  log.Finish({});
  if (used) Keep(log, log.TakeObservations());
  return absl::OkStatus();
}

absl::StatusOr<bool> SavedJob::Read(const std::string& path, bool named, FedLog& log,
                                    std::size_t source, const Advance& advance) {
  enum class Form : std::uint8_t { kUnknown, kText, kExport, kOther } form = Form::kUnknown;
  std::string held;
  bool only_returns = false;
  const Arrival arrival{.written_by = WrittenBy(path)};
  const absl::Status status = ReadSavedText(path, [&](std::string_view text, std::uint64_t stored) {
    advance(stored);
    if (form == Form::kUnknown) {
      const std::string_view name = BaseName(path);
      const bool wanted = named || (LooksLikeLog(name) && (SurelyLog(name) || !LooksBinary(text)));
      form = ParseExport(text) ? Form::kExport : wanted ? Form::kText : Form::kOther;
      // A progress bar's updates start with theirs.
      only_returns = form == Form::kText && !text.starts_with('\r') && Contains(text, "\r");
    }
    only_returns = only_returns && !Contains(text, "\n");
    if (form == Form::kExport && held.size() + text.size() > kLargestExport) {
      log.AddGap(ShownPath(path), "it is an export of over 256 MiB, and was read as plain text");
      log.Feed(source, std::exchange(held, {}), arrival, {});
      form = Form::kText;
    }
    if (form == Form::kExport) held += text;
    if (form == Form::kText) log.Feed(source, text, arrival, {});
    return form != Form::kOther;
  });
  const std::string complaint =
      status.ok() ? "" : "cannot read " + path + ": " + std::string(status.message());
  if (!status.ok() && named && !absl::IsDataLoss(status)) return absl::UnavailableError(complaint);
  if (!status.ok()) log.AddGap(ShownPath(path), std::string(status.message()));

  // What began as an export may turn out to be a log.
  const std::optional<Export> parsed = held.empty() ? std::nullopt : ParseExport(held);
  if (!parsed && !held.empty()) log.Feed(source, held, arrival, {});
  if (parsed) DecodeExport(path, *parsed, log.identity());

  const std::lock_guard lock(mutex_);
  if (form != Form::kOther && (status.ok() || absl::IsDataLoss(status))) ++files_read_;
  if (!status.ok() && !named) warnings_.push_back(complaint);
  if (only_returns) {
    warnings_.push_back(ShownPath(path) +
                        " has carriage returns and no newline, so it is read as one line and some "
                        "evidence may be missed; if they end its lines, convert it with "
                        "tr '\\r' '\\n'");
  }
  found_text_ |= form == Form::kText || form == Form::kExport;
  if (parsed && parsed->damaged)
    coverage_.AddGap(log.identity(), ShownPath(path), "its JSON is damaged or cut short");
  return !status.ok() || (form != Form::kOther && (!parsed || parsed->records.empty()));
}

// Each writer's lines are a log of their own, so that two pods' tracebacks do not mix.
void SavedJob::DecodeExport(const std::string& path, const Export& parsed,
                            v1::LogIdentity identity) {
  struct Writer {
    std::string host;
    std::string text;
    // Each line's place among all writers' lines.
    std::vector<std::uint32_t> places;
  };
  std::map<std::string, Writer> writers;
  std::vector<std::uint32_t> file_lines;
  for (const Export::Record& record : parsed.records) {
    Writer& writer = writers[record.writer];
    writer.host = record.host;
    for (const Export::Line& line : record.lines) {
      writer.text.append(line.text).push_back('\n');
      file_lines.push_back(line.number);
      writer.places.push_back(static_cast<std::uint32_t>(file_lines.size()));
    }
  }

  const std::string shown = ToField(ShownPath(path));
  const std::string stated_host = identity.writer().host();
  for (auto& [name, writer] : writers) {
    identity.mutable_stream()->set_log(ToField(path + name));
    identity.mutable_writer()->set_host(
        writer.host.empty() ? stated_host : ToField(writer.host, limits::kPrefixBytes));
    FedLog log(reader_, identity, {shown});
    log.Feed(0, writer.text, {.written_by = WrittenBy(path)}, {});
    log.Finish({});
    std::vector<v1::Observation> observations = log.TakeObservations();
    const LineTables places = {{shown, std::move(writer.places)}};
    for (v1::Observation& observation : observations) Renumber(places, observation);
    Keep(log, std::move(observations));
  }
  const std::lock_guard lock(mutex_);
  file_lines_[shown] = std::move(file_lines);
}

void SavedJob::Keep(FedLog& log, std::vector<v1::Observation> observations) {
  const std::lock_guard lock(mutex_);
  MoveAll(std::move(observations), observations_);
  log.Cover(coverage_);
}

v1::JobCoverage SavedJob::coverage() const {
  const std::vector<v1::JobCoverage> all = coverage_.All();
  return all.empty() ? v1::JobCoverage() : all.front();
}

void SavedJob::PointAtFiles(google::protobuf::Message& report) const {
  if (!file_lines_.empty()) Renumber(file_lines_, report);
}

}  // namespace firstfault
