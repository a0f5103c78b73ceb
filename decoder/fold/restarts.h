#pragma once

#include <set>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "decoder/evidence/classified.h"
#include "decoder/fold/sequel.h"

namespace firstfault {

// Notices when a log's text has passed into the job's next attempt, and restarts the ledger.
class Restarts {
 public:
  static bool LongAfter(Ledger::When last, Ledger::When now) {
    constexpr std::int64_t kNewAttemptAfter = 5 * 60;
    return last.seconds != 0 && now.seconds - last.seconds >= kNewAttemptAfter &&
           last.zone_unknown == now.zone_unknown;
  }

  Restarts(Ledger& ledger, Sequel& sequel) : ledger_(ledger), sequel_(sequel) {}

  // Call one of these before a line goes into the ledger. `may_trail` is for a process's first
  // error, which can follow its assert lines by any time.
  void BeforeFailure(const Origin& origin, bool from_device, bool may_trail);
  void Before(const Origin& origin, const Classified& line);
  // Takes text that is no evidence, while the sequel is watching.
  void ReadOrdinary(const Shaped& text);

  // A launcher has ended its workers.
  void EndLaunch(const Origin& origin);
  // A launcher has gone, or the scheduler has ended a step.
  void EndStep();
  void NoteSeveralLaunchers() { several_launchers_ = true; }
  // The log is known to be a restart's, so its first work shows that the job has recovered.
  void ExpectWork();
  bool LauncherEnded(const Origin& origin) const;
  std::uint32_t launches_ended() const { return launches_ended_; }

  // The process's own lines told how it ended.
  void NoteEnd(const Origin& origin, bool failed);
  bool HasEnded(std::uint32_t rank, std::uint32_t local_rank) const {
    return ranks_heard_.contains(rank) || local_ranks_failed_.contains(local_rank);
  }
  // Lets go of the attempt, without counting a restart.
  void Seal() { Restart(ledger_.restarts()); }
  // Catches up with what only the other file of a pair showed.
  void Follow(const Restarts& other);

  void Save(v1::LedgerState& state) const;
  // Call it after the ledger's.
  void Restore(const v1::LedgerState& state);

 private:
  bool over() const { return launches_ended_ > 0 || step_ended_; }
  bool EndsAgain(const Origin& origin, const v1::Evidence& evidence);
  bool WorkerHasEnded(const Origin& origin);
  // The job has got past an uncaught failure, with no launcher to say so. Returns whether that
  // began a new attempt.
  bool GoOn(bool new_run);
  void NoteWork(std::string_view text);
  void Restart(std::uint32_t restarts);
  void Restart() { Restart(ledger_.restarts() + 1); }

  Ledger& ledger_;
  Sequel& sequel_;
  std::set<std::string> ended_launchers_;
  std::uint32_t launches_ended_ = 0;
  bool step_ended_ = false;
  bool several_launchers_ = false;
  absl::flat_hash_set<std::uint32_t> ranks_heard_;
  absl::flat_hash_set<std::uint32_t> local_ranks_failed_;
};

}  // namespace firstfault
