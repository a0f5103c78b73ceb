#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "agent/read/fed_log.h"
#include "agent/saved/saved_logs.h"

namespace firstfault {

struct Export;

// Decodes the saved logs of one job.
class SavedJob {
 public:
  // `reader` must outlive it.
  SavedJob(const Reader& reader, std::string id) : reader_(reader), id_(std::move(id)) {}

  // Safe on any thread. What cannot be read is a gap, unless it was named.
  absl::Status Decode(const SavedLog& saved, const CountBytes& count);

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
  void Keep(FedLog& log, std::vector<v1::Observation> observations);

  const Reader& reader_;
  std::string id_;

  std::mutex mutex_;
  std::vector<v1::Observation> observations_;
  CoverageBook coverage_;
  std::vector<std::string> warnings_;
  std::size_t files_read_ = 0;
  bool found_text_ = false;
  // For each export, the file's line for each of its lines.
  std::map<std::string, std::vector<std::uint32_t>> file_lines_;
};

}  // namespace firstfault
