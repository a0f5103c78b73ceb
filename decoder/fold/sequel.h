#pragma once

#include <string>

#include "absl/container/flat_hash_set.h"
#include "decoder/fold/ledger.h"
#include "decoder/formats/work.h"

namespace firstfault {

inline bool MayBeSurvived(const v1::Evidence& evidence) {
  const bool fact =
      evidence.role() == v1::Evidence::DETAIL || evidence.role() == v1::Evidence::RESTART;
  return !evidence.has_sequel() && (!fact || evidence.severity() == v1::Evidence::LOGGED);
}

// Weighs the ordinary lines that follow evidence, and marks what the job has survived. Only lines
// count: silence proves nothing.
class Sequel {
 public:
  explicit Sequel(Ledger& ledger) : ledger_(ledger) {}

  // Whether lines that show activity matter.
  bool watching() const { return state_.watching(); }
  // Whether every line does.
  bool counting() const { return state_.lines_to_survive() > 0 && !ledger_.has_failure(); }
  bool started() const { return state_.started(); }
  bool idle() const { return pending_.empty() && logged_.empty(); }
  bool borrowed() const { return state_.borrowed(); }

  // `part` has evidence of this severity, so what came before it shows nothing any more.
  void After(Ledger::Part& part, v1::Evidence::Severity severity);
  // The same for evidence that this ledger does not hold.
  void Watch(bool borrowed);
  void Note(Activity activity, std::size_t bytes);

  // The evidence ended a run that had got to work, and not some command before one.
  bool after_work() const;
  void NoteWorkBefore();
  // So much else has been printed that the process which failed cannot have been the job.
  bool FarBehind() const { return watching() && ledger_.line() > state_.line() + kFarLines; }
  bool has_grave() const { return !pending_.empty(); }

  // A few steps were made.
  bool Works() const { return state_.work_lines() >= kFewSteps; }
  bool StartedAndWorks() const { return started() && state_.work_lines() > 0; }
  // There was more work than buffers can hold back, so the job has really gone on.
  bool WorksOn() const { return state_.work_bytes() >= kPastBuffers; }

  // Marks the evidence that is no graver than `severity`.
  void Survive(v1::Evidence::Severity severity);
  // For when the ledger has restarted, or nothing is left to learn.
  void Stop();

  v1::SequelState& state() { return state_; }
  void Save(v1::SequelState& saved) const;
  void Restore(const v1::SequelState& saved);

 private:
  static constexpr std::uint32_t kFewSteps = 3;
  static constexpr std::uint64_t kFarLines = 300;
  // Python holds back 8 KiB of each process's stdout until it exits.
  static constexpr std::uint64_t kPastBuffers = 32 << 10;
  // Ordinary lines that show a logged exception to be survived. A few steps do too.
  static constexpr std::uint32_t kManyLines = 99;

  Ledger& ledger_;
  mutable v1::SequelState state_;
  // The text that decides `after_work`, until someone asks. Few do, and searching it is slow.
  mutable std::string text_before_;
  // The parts with logged evidence, and with graver evidence, that may yet be survived.
  absl::flat_hash_set<Ledger::Part*> logged_;
  absl::flat_hash_set<Ledger::Part*> pending_;
};

}  // namespace firstfault
