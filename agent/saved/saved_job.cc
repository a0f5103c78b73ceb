#include "agent/saved/saved_job.h"

#include <algorithm>

#include "agent/saved/exports.h"
#include "agent/saved/file_form.h"
#include "agent/saved/flight_evidence.h"
#include "agent/saved/pickle.h"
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

absl::Status SavedJob::Decode(const SavedLog& saved, const CountBytes& count) {
  v1::LogIdentity identity = reader_.naming.Name(saved.place).identity;
  identity.mutable_stream()->set_job_id(id_);
  identity.mutable_stream()->set_log(ToField(saved.name));
  std::vector<std::string> names;
  names.reserve(saved.files.size());
  for (const auto& files : saved.files) names.push_back(ShownPath(files.front().path));

  FedLog log(reader_, identity, names);
  bool used = false;
  for (std::size_t source = 0; source < names.size(); ++source) {
    for (const SavedFile& file : saved.files[source]) {
      if (&file != &saved.files[source].front()) log.StartFile(source, file.path);
      const absl::StatusOr<bool> read = Read(file, saved.named, log, source, count);
      if (!read.ok()) return read.status();
      used |= *read;
    }
  }
  log.Finish({});
  if (used) Keep(log, log.TakeObservations());
  return absl::OkStatus();
}

absl::StatusOr<bool> SavedJob::Read(const SavedFile& file, bool named, FedLog& log,
                                    std::size_t source, const CountBytes& count) {
  using Kind = FileForm::Kind;
  const std::string path = ShownPath(file.path);
  const Arrival arrival{.written_by = file.modified};
  std::optional<FileForm> form;
  std::string held;
  bool only_returns = false;
  const absl::Status status = ReadSavedText(file, count, [&](std::string_view text) {
    if (!form) {
      form = FormOf(path, named, text);
      // A progress bar's updates start with theirs.
      only_returns = form->kind == Kind::kText && !text.starts_with('\r') && Contains(text, "\r");
    }
    only_returns = only_returns && !Contains(text, "\n");
    if (form->kind == Kind::kExport && held.size() + text.size() > kLargestExport) {
      log.Feed(source, std::exchange(held, {}), arrival, {});
      form = {Kind::kText, "it is an export of over 256 MiB, and was read as plain text"};
    }
    if (form->kind == Kind::kExport || form->kind == Kind::kFlightDump) held += text;
    if (form->kind == Kind::kFlightDump) return held.size() <= Pickle::kMostBytes;
    if (form->kind == Kind::kText) log.Feed(source, text, arrival, {});
    return form->kind != Kind::kOther;
  });
  if (form && form->kind == Kind::kFlightDump) {
    ReadDump(path, held, log.identity());
    return false;
  }
  const std::string complaint = "cannot read " + std::string(form ? "all of " : "") + path + ": " +
                                std::string(status.message());
  if (!status.ok() && named && !absl::IsDataLoss(status)) return absl::UnavailableError(complaint);
  if (!status.ok()) log.AddGap(path, std::string(status.message()));
  const std::string doubt = form ? form->doubt : "";
  if (!doubt.empty()) log.AddGap(path, doubt);

  // What began as an export may turn out to be a log.
  const std::optional<Export> parsed = held.empty() ? std::nullopt : ParseExport(held);
  if (!parsed && !held.empty()) log.Feed(source, held, arrival, {});
  if (parsed) DecodeExport(file, *parsed, log.identity());

  const bool has_text = form && form->kind != Kind::kOther;
  const bool is_log = form ? has_text : status.ok();
  const std::lock_guard lock(mutex_);
  if (is_log) ++files_read_;
  found_text_ |= has_text;
  found_log_ |= has_text;
  if (has_text) logs_modified_ = std::max(logs_modified_, file.modified);
  if (!status.ok()) warnings_.push_back(complaint);
  if (!doubt.empty()) warnings_.push_back(path + ": " + doubt);
  if (only_returns && doubt.empty()) {
    warnings_.push_back(path +
                        " has carriage returns and no newline, so it is read as one line and some "
                        "evidence may be missed; if they end its lines, convert it with "
                        "tr '\\r' '\\n'");
  }
  if (parsed && parsed->damaged)
    coverage_.AddGap(log.identity(), path, "its JSON is damaged or cut short");
  return !status.ok() || !doubt.empty() || (is_log && (!parsed || parsed->records.empty()));
}

void SavedJob::ReadDump(const std::string& path, std::string_view bytes,
                        const v1::LogIdentity& identity) {
  absl::StatusOr<FlightDump> dump = dump_reader_.Read(path, bytes);
  const std::lock_guard lock(mutex_);
  ++files_read_;
  found_text_ = true;
  coverage_.AddLog(identity, std::nullopt);
  if (!dump.ok()) {
    const std::string reason(dump.status().message());
    warnings_.push_back("cannot read the flight recorder's " + path + ": " + reason);
    coverage_.AddGap(identity, path, reason);
    return;
  }
  if (!reader_.grammar->capture_context) {
    if (dump->waits_in) dump->waits_in->place.clear();
    for (FlightDump::Call& call : dump->finished) call.place.clear();
  }
  dumps_.push_back(*std::move(dump));
}

std::vector<std::string> SavedJob::AddDumps(const v1::JobReport& report) {
  std::optional<LogsBesideDumps> logs;
  if (found_log_) logs = {observations_, &report, logs_modified_};
  FlightEvidence evidence = EvidenceFromDumps(std::exchange(dumps_, {}), logs);
  MoveAll(std::move(evidence.observations), observations_);
  return evidence.warnings;
}

// Each writer's lines are a log of their own, so that two pods' tracebacks do not mix.
void SavedJob::DecodeExport(const SavedFile& file, const Export& parsed, v1::LogIdentity identity) {
  struct Writer {
    std::string host;
    std::string text;
    // Each line's place among all writers' lines.
    std::vector<std::uint32_t> places;
  };
  std::map<std::pair<std::string, std::optional<std::uint32_t>>, Writer> writers;
  std::vector<std::uint32_t> file_lines;
  for (const Export::Record& record : parsed.records) {
    Writer& writer = writers[{record.writer, record.attempt}];
    writer.host = record.host;
    for (const Export::Line& line : record.lines) {
      writer.text.append(line.text).push_back('\n');
      file_lines.push_back(line.number);
      writer.places.push_back(static_cast<std::uint32_t>(file_lines.size()));
    }
  }

  const std::string shown = ToField(ShownPath(file.path));
  const std::string stated_host = identity.writer().host();
  for (auto& [key, writer] : writers) {
    const auto& [name, attempt] = key;
    if (attempt) identity.mutable_stream()->mutable_run()->set_scheduler_restart(*attempt);
    identity.mutable_stream()->set_log(ToField(file.path + name));
    identity.mutable_writer()->set_host(
        writer.host.empty() ? stated_host : ToField(writer.host, limits::kPrefixBytes));
    FedLog log(reader_, identity, {shown});
    log.Feed(0, writer.text, {.written_by = file.modified}, {});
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
