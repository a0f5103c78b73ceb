#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/time/time.h"
#include "report/attempts/work_index.h"

namespace firstfault {

// One section of one log, which is the least that can belong to an attempt. It points into the
// observations.
struct LogPiece {
  using Restarts = std::optional<std::uint32_t>;
  // The launch, the generation and the section.
  using Generation = std::tuple<std::string_view, std::string_view, std::uint32_t>;
  // A path, and the host that read it.
  using PathOnHost = std::pair<std::string_view, std::string_view>;
  // What gives it its time. Each is better than those before it.
  enum class DatedBy : std::uint8_t { kNothing, kLatestLine, kFirstError, kFirstFailure };

  void Add(const v1::Observation& part, const WorkIndex& index);

  bool failed() const { return dated_by == DatedBy::kFirstFailure; }
  bool counted() const { return launcher_restart.has_value(); }
  std::uint32_t section() const { return std::get<2>(generation); }
  // A log on a host's own disk is named by its path, a newline and the identity of its folder.
  PathOnHost place() const { return {log.substr(0, log.rfind('\n')), reader}; }

  std::string_view log;
  Generation generation;
  Restarts scheduler_restart;
  Restarts launcher_restart;
  std::string_view reader;
  std::vector<std::uint32_t> ranks;

  DatedBy dated_by = DatedBy::kNothing;
  absl::Time time = absl::InfiniteFuture();
  bool precise = false;
  // When its work began, if that went on for a few beats.
  std::optional<absl::Time> began;
  bool gpu_failure = false;

  v1::Work::Opening opening = v1::Work::OPENING_UNSPECIFIED;
  std::uint32_t steps = 0;
  // It has more work than can have been buffered.
  bool worked = false;
  // Of what was not survived: anything grave, a failure or a stop, and an exit.
  bool ended = false;
  bool has_reason = false;
  bool exited = false;
  // The workers that a launcher said had failed, and those that its last summary lists.
  std::vector<std::uint32_t> ended_pids;
  std::vector<std::uint32_t> summed_up_pids;

  // The earlier piece that it is the rest of.
  const LogPiece* rest_of = nullptr;
  std::size_t attempt = 0;

 private:
  void AddEvidence(const v1::Evidence& evidence);
  void AddWork(const v1::Work& work);
  void Date(DatedBy by, const v1::Sighting& seen);
};

// Finds the sections that were no new attempt after all, and sets their `rest_of`.
void JoinSections(std::vector<LogPiece>& pieces);

}  // namespace firstfault
