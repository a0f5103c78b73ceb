#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "agent/read/fed_log.h"
#include "agent/saved/flight_dump.h"
#include "agent/saved/saved_logs.h"
#include "firstfault/v1/report.pb.h"

namespace firstfault {

struct Export;

// Decodes the saved logs of one job.
class SavedJob {
 public:
  // `reader` must outlive it.
  SavedJob(const Reader& reader, std::string id) : reader_(reader), id_(std::move(id)) {}

  // Safe on any thread. What cannot be read is a gap, unless it was named.
  absl::Status Decode(const SavedLog& saved, const CountBytes& count);

  // Once all is decoded, adds the evidence of those flight recorder's dumps that are this job's.
  // `report` is what the logs say by themselves. Returns the warnings for the others.
  bool has_dumps() const { return !dumps_.empty(); }
  std::vector<std::string> AddDumps(const v1::JobReport& report);

  const std::vector<v1::Observation>& observations() const { return observations_; }
  v1::JobCoverage coverage() const;
  // Which files could not be read, or may have been misread, and why.
  const std::vector<std::string>& warnings() const { return warnings_; }
  bool read_nothing() const { return files_read_ == 0; }
  bool found_text() const { return found_text_; }

  // An export's observations number its lines oldest first, since their order is evidence. This
  // turns those numbers, anywhere in `report`, into the file's own.
  void PointAtFiles(google::protobuf::Message& report) const;

 private:
  // Returns whether `log` has anything to show for it.
  absl::StatusOr<bool> Read(const SavedFile& file, bool named, FedLog& log, std::size_t source,
                            const CountBytes& count);
  void DecodeExport(const SavedFile& file, const Export& parsed, v1::LogIdentity identity);
  void ReadDump(const std::string& path, std::string_view bytes, const v1::LogIdentity& identity);
  void Keep(FedLog& log, std::vector<v1::Observation> observations);

  const Reader& reader_;
  std::string id_;

  std::mutex mutex_;
  std::vector<v1::Observation> observations_;
  CoverageBook coverage_;
  std::vector<std::string> warnings_;
  std::size_t files_read_ = 0;
  bool found_text_ = false;
  bool found_log_ = false;
  std::optional<absl::Time> logs_modified_;
  FlightDumpReader dump_reader_;
  std::vector<FlightDump> dumps_;
  // For each export, the file's line for each of its lines.
  std::map<std::string, std::vector<std::uint32_t>> file_lines_;
};

}  // namespace firstfault
