#include "report/attempts/pieces.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "model/evidence.h"
#include "report/attempts/survival.h"
#include "report/words/order.h"

namespace firstfault {
namespace {

using v1::Evidence;
using v1::Work;

// As torchrun gives up, it flushes the steps that it had buffered, which look like a restart. Its
// summary then lists the very worker that had failed before them.
bool SumsUp(const LogPiece& piece, const LogPiece& before) {
  if (before.ended_pids.empty() || piece.summed_up_pids.empty()) return false;
  const absl::flat_hash_set<std::uint32_t> listed(piece.summed_up_pids.begin(),
                                                  piece.summed_up_pids.end());
  const absl::flat_hash_set<std::uint32_t> again(piece.ended_pids.begin(), piece.ended_pids.end());
  // A container that starts again gives out the same pids.
  return std::ranges::any_of(before.ended_pids, [&](std::uint32_t pid) {
    return listed.contains(pid) && !again.contains(pid);
  });
}

bool IsRestOf(const LogPiece& piece, const LogPiece& before) {
  if (SumsUp(piece, before)) return true;
  if (piece.opening == Work::OPENING_UNSPECIFIED) return false;
  if (!before.ended) return true;
  // The second exception was another worker's, and the launcher has now told of both.
  if (piece.opening == Work::EXCEPTION_AGAIN) return !piece.ended_pids.empty() && !before.exited;
  if (piece.worked || piece.has_reason || piece.opening == Work::FAILURE_AGAIN) return false;
  if (piece.opening == Work::BUFFERED_STEPS) return true;
  // Ranks that were still starting have now heard of the failure, or its launcher has.
  return piece.ended && (!before.exited || (!piece.exited && piece.steps < kFewSteps));
}

}  // namespace

void LogPiece::Date(DatedBy by, const v1::Sighting& seen) {
  if (by < dated_by) return;
  const absl::Time when = RoughTime(seen);
  const bool exact = PreciseTime(seen).has_value();
  const bool better = by == DatedBy::kLatestLine
                          ? std::pair(exact, when) > std::pair(precise, time)
                          : std::pair(when, !exact) < std::pair(time, !precise);
  if (by == std::exchange(dated_by, by) && !better) return;
  time = when;
  precise = exact;
}

void LogPiece::AddEvidence(const Evidence& evidence) {
  const Evidence::Role role = evidence.role();
  const bool grave = evidence.severity() < Evidence::LOGGED && role != Evidence::DETAIL &&
                     role != Evidence::RESTART &&
                     (role != Evidence::EXIT || evidence.exit_code() != 0);
  const bool own_failure = role == Evidence::FAILURE && !evidence.impersonal();
  ended |= grave || role == Evidence::VICTIM;
  has_reason |= role == Evidence::FAILURE || role == Evidence::STOP;
  exited |= grave && role == Evidence::EXIT;
  Date(IsGpuFailure(evidence) || (grave && own_failure) ? DatedBy::kFirstFailure
       : grave || evidence.has_error()                  ? DatedBy::kFirstError
                                                        : DatedBy::kLatestLine,
       evidence.seen());
}

void LogPiece::AddWork(const Work& work) {
  opening = std::max(opening, work.opening());
  steps = std::max(steps, work.tally().steps());
  worked |= IsNewWork(work.tally()) || work.tally().finished();
  for (const v1::Stretch& stretch : work.stretches())
    Date(DatedBy::kLatestLine, stretch.last_seen());
  if (!work.beats().empty()) Date(DatedBy::kLatestLine, *work.beats().rbegin());
  const std::optional<absl::Time> first = PreciseTime(work.began());
  if (first && work.beats_size() >= static_cast<int>(kFewSteps))
    began = std::min(began.value_or(*first), *first);
}

void LogPiece::Add(const v1::Observation& part, const WorkIndex& index) {
  const v1::Run& run = part.stream().run();
  log = part.stream().log();
  generation = {run.launch(), index.GenerationOf(part), run.restart_in_log()};
  if (run.has_scheduler_restart()) scheduler_restart = run.scheduler_restart();
  if (run.has_launcher_restart()) launcher_restart = run.launcher_restart();
  for (const std::string_view it : part.readers()) reader = std::max(reader, it);
  if (part.writer().has_rank()) ranks.push_back(part.writer().rank());
  if (part.has_speaker()) ranks.push_back(part.speaker());

  if (part.has_work()) AddWork(part.work());
  gpu_failure |= HasGpuFailure(part);
  for (const v1::Finding& finding : part.warnings()) Date(DatedBy::kLatestLine, finding.seen());
  for (const v1::Finding& finding : part.asserts()) {
    ended = has_reason = true;
    Date(DatedBy::kFirstFailure, finding.seen());
  }
  for (const Evidence& evidence : part.evidence()) {
    if (evidence.row() == kWorkerExitRow && evidence.has_pid())
      (IsFirstWord(evidence) ? ended_pids : summed_up_pids).push_back(evidence.pid());
    if (IsOutlivedInFile(part, evidence, index))
      Date(DatedBy::kLatestLine, evidence.seen());
    else
      AddEvidence(evidence);
  }
}

void JoinSections(std::vector<LogPiece>& pieces) {
  if (std::ranges::none_of(pieces, &LogPiece::section)) return;
  const auto file = [](const LogPiece* piece) {
    return std::tie(piece->log, std::get<0>(piece->generation), std::get<1>(piece->generation),
                    piece->scheduler_restart, piece->launcher_restart);
  };
  std::vector<LogPiece*> order;
  order.reserve(pieces.size());
  for (LogPiece& piece : pieces) order.push_back(&piece);
  std::ranges::sort(order, std::greater(), [&](const LogPiece* piece) {
    return std::pair(file(piece), piece->section());
  });
  for (std::size_t i = 1; i < order.size(); ++i) {
    LogPiece& later = *order[i - 1];
    LogPiece& earlier = *order[i];
    if (file(&later) != file(&earlier)) continue;
    if (later.section() == earlier.section() + 1 && IsRestOf(later, earlier)) {
      later.rest_of = &earlier;
      if (later.dated_by > earlier.dated_by)
        std::tie(earlier.dated_by, earlier.time, earlier.precise) =
            std::tie(later.dated_by, later.time, later.precise);
    }
    // The times at which text was read and written come from two clocks, and may cross.
    earlier.time = std::min(earlier.time, later.time);
  }
}

}  // namespace firstfault
