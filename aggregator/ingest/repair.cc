#include "aggregator/ingest/repair.h"

#include <google/protobuf/unknown_field_set.h>

#include <map>

#include "aggregator/store/bounds.h"
#include "model/evidence.h"
#include "rules/mask_texts.h"

namespace firstfault {
namespace {

constexpr char kUnnamedJob[] = "unnamed";

// The years 1 to 9999, which is what JSON can hold.
bool InRange(const google::protobuf::Timestamp& time) {
  return time.seconds() >= -62'135'596'800 && time.seconds() <= 253'402'300'799 &&
         time.nanos() >= 0 && time.nanos() <= 999'999'999;
}

// Collects whether anything had to change.
class Repairs {
 public:
  bool any() const { return any_; }

  void Name(std::string& name, std::size_t limit) {
    if (name.size() <= limit && name.find('\0') == std::string::npos) return;
    name = FitName(name, limit);
    any_ = true;
  }

  void JobId(std::string& id) {
    any_ |= id.empty();
    if (id.empty()) id = kUnnamedJob;
    Name(id, kMaxJobIdBytes);
  }

  void Observation(v1::Observation& observation) {
    v1::StreamKey& stream = *observation.mutable_stream();
    JobId(*stream.mutable_job_id());
    Name(*stream.mutable_log(), kMaxKeyPartBytes);
    Name(*stream.mutable_prefix(), kMaxKeyPartBytes);
    if (stream.has_run()) {
      Name(*stream.mutable_run()->mutable_launch(), kMaxKeyPartBytes);
      Name(*stream.mutable_run()->mutable_generation(), kMaxKeyPartBytes);
    }
    Name(*observation.mutable_source(), kMaxKeyPartBytes);
    for (std::string& reader : *observation.mutable_readers()) Name(reader, kMaxNameBytes);
    any_ |= FitLabels(*observation.mutable_labels());
    ForEachMutableSighting(observation, [&](v1::Sighting& seen) { Times(seen); });
    if (observation.has_work()) any_ |= FitMessage(*observation.mutable_work(), kMaxWorkBytes);
    if (observation.ByteSizeLong() > kMaxObservationBytes) Shorten(observation);
  }

  void Coverage(v1::JobCoverage& coverage) {
    JobId(*coverage.mutable_job_id());
    any_ |= FitLabels(*coverage.mutable_labels());
    if (coverage.logs_size() > kMaxLogsPerAgentAndJob) {
      coverage.mutable_logs()->Truncate(kMaxLogsPerAgentAndJob);
      any_ = true;
    }
    auto& gaps = *coverage.mutable_gaps();
    if (gaps.size() > kMaxGapsPerAgentAndJob) {
      gaps.erase(gaps.begin() + kMaxGapsPerAgentAndJob, gaps.end());
      any_ = true;
    }
    for (v1::Gap& gap : gaps) {
      Name(*gap.mutable_path(), kMaxKeyPartBytes);
      Name(*gap.mutable_reason(), kMaxKeyPartBytes);
    }
  }

 private:
  void Times(v1::Sighting& seen) {
    any_ |= !InRange(seen.printed_at()) || !InRange(seen.read_at()) || !InRange(seen.written_by());
    if (!InRange(seen.printed_at())) seen.clear_printed_at();
    if (!InRange(seen.read_at())) seen.clear_read_at();
    if (!InRange(seen.written_by())) seen.clear_written_by();
  }

  // Its identity must not change, or it would alert again.
  void Shorten(v1::Observation& observation) {
    observation.DiscardUnknownFields();
    const v1::StreamKey stream = observation.stream();
    const std::string source = observation.source();
    FitMessage(observation, kMaxObservationBytes);
    *observation.mutable_stream() = stream;
    observation.set_source(source);
    any_ = true;
  }

  bool any_ = false;
};

}  // namespace

bool ParseLeniently(const std::string& bytes, v1::IngestRequest& request, int& left_out) {
  left_out = 0;
  if (request.ParseFromString(bytes)) return true;
  request.Clear();
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromString(bytes)) return false;
  for (int i = 0; i < fields.field_count(); ++i) {
    google::protobuf::UnknownFieldSet one;
    one.AddField(fields.field(i));
    std::string field;
    v1::IngestRequest part;
    if (one.SerializeToString(&field) && part.ParseFromString(field)) {
      request.MergeFrom(part);
    } else {
      ++left_out;
    }
  }
  return true;
}

int Repair(const Secrets& secrets, v1::IngestRequest& request) {
  MaskTexts(secrets, request);
  std::map<std::string, int> repaired;
  for (v1::Observation& observation : *request.mutable_observations()) {
    Repairs repairs;
    repairs.Observation(observation);
    if (repairs.any()) ++repaired[observation.stream().job_id()];
  }
  for (v1::JobCoverage& coverage : *request.mutable_coverage()) {
    Repairs repairs;
    repairs.Coverage(coverage);
    if (repairs.any()) ++repaired[coverage.job_id()];
  }
  int total = 0;
  for (const auto& [job_id, count] : repaired) {
    v1::JobCoverage& coverage = *request.add_coverage();
    coverage.set_job_id(job_id);
    v1::Gap& gap = *coverage.add_gaps();
    gap.set_reason("the aggregator cut a name, time or text that was past its limits");
    gap.set_count(count);
    total += count;
  }
  return total;
}

}  // namespace firstfault
