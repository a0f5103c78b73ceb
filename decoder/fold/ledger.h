#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decoder/fold/history.h"
#include "decoder/formats/thread_set.h"
#include "decoder/lines/cursor.h"
#include "decoder/lines/origin.h"
#include "firstfault/v1/state.pb.h"
#include "model/limits.h"

namespace firstfault {

enum class Change : std::uint8_t {
  kNone,
  // The job only got further.
  kWork,
  // Only counts rose.
  kGrowth,
  kNews,
};

// Holds the observations of one file's latest section, and knows which have changed. There is one
// for each stream and rank, and one for the file's work.
class Ledger {
 public:
  // Seconds on the clock by which restarts are told.
  struct When {
    std::int64_t seconds = 0;  // 0 if unknown.
    bool zone_unknown = false;

    static When Of(Origin::Printed printed) {
      return {absl::ToUnixSeconds(printed.time), printed.zone_unknown};
    }
  };
  struct Stream;
  struct Part;
  struct Site {
    Part* part;
    v1::Finding* finding;
    bool warning;
    ThreadSet threads;
  };
  struct Part {
    Stream* stream = nullptr;
    v1::Observation observation;
    std::vector<std::unique_ptr<Site>> sites;
    std::size_t site_bytes = 0;
    bool changed = false;
    // The evidence that its latest line gave or repeated, and how many launchers had ended by then.
    std::optional<int> latest;
    std::uint32_t launches_ended = 0;
    // The tally's steps at its last exception that looked uncaught.
    std::optional<std::uint32_t> steps_at_exception;
    // The line being added does not become the latest.
    bool chained = false;
  };
  struct Stream {
    std::string prefix;
    v1::Writer writer;
    // By rank. The lines that state none come first.
    std::map<std::optional<std::uint32_t>, Part> parts;
    bool failed = false;
    When last_failure;
  };

  // All three must outlive the ledger.
  Ledger(const Grammar& grammar, const Cursor& cursor, const History& history)
      : grammar_(grammar), cursor_(cursor), history_(history) {}

  // What these give is valid until Restart.
  Stream& StreamOf(const Origin& origin, bool from_device);
  Part& PartOf(Stream& stream, std::optional<std::uint32_t> rank);
  Stream* FindStream(const Origin& origin, bool from_device);
  Part* FindPart(const Origin& origin, bool from_device);
  Site& Track(Part& part, v1::Finding& finding, bool warning);

  template <class Visit>
  void ForEachPart(Visit visit) {
    for (auto& [prefix, stream] : streams_) {
      for (auto& [speaker, part] : stream.parts) visit(part);
    }
  }

  void Touch(Part& part, Change change) {
    part.observation.set_progress(cursor_.end);
    change_ = std::max(change_, change);
    if (!std::exchange(part.changed, true)) changed_.push_back(&part);
  }
  const v1::Work& work() const { return work_; }
  const v1::WorkTally& tally() const { return work_.tally(); }
  v1::Work& ChangeWork();
  // For a file whose log goes on in another, which records the work from here on.
  void RecordNoWork() { records_work_ = work_changed_ = false; }
  void NoteFirstLine(std::string_view line);

  void NameRank(Stream& stream, std::uint32_t rank, bool failed);
  void NoteFailure(Part& part, When when);
  // The probe's record shows whose the assert lines that name no rank are, so they share an alert.
  void OpenWith(std::uint32_t rank);
  std::optional<std::uint32_t> opening_rank() const { return opening_rank_; }
  void NoteWorldSize(std::uint32_t size) { world_size_ = std::max(world_size_.value_or(0), size); }
  void NoteLastLines(const Origin& origin);
  // Seals what there is, and begins another section with `next` as its work.
  void Restart(std::uint32_t restarts, v1::Work next);
  // These parts were handed out on the word of an unfinished line, which may turn out otherwise.
  void NotePeeked(const v1::Observation& part);
  // Call these two before and after the next line, so that newer snapshots replace all of those.
  void TouchPeeked();
  void BlankPeeked();
  // Says that a line may now belong to another site than its like did.
  void NewEpoch() { ++epoch_; }

  // Of the line being decoded. `what` goes into the fingerprint, if this is the first evidence.
  v1::Sighting Sight(const Origin& origin, std::string_view what);
  void Locate(const Origin& origin, v1::Sighting& seen) const;
  void TakeFingerprint(std::string_view prefix, std::string_view what);
  When WhenIs(const Origin& origin) const;
  // The writer's last ordinary lines. `glued` is what came before the failure on its own line.
  template <class Message>
  void AddContext(const Origin& origin, std::string_view glued, Message& message) const {
    for (std::string& line : history_.Context(grammar_, origin, glued))
      message.add_context(std::move(line));
  }

  Change change() const { return change_; }
  std::vector<v1::Observation> TakeChanges();
  // Counts start again from 0. Call TakeChanges first.
  void StartFile(std::uint64_t bytes_of_last);

  std::uint64_t epoch() const { return epoch_; }
  std::uint32_t restarts() const { return restarts_; }
  bool has_failure() const { return failed_; }
  When last_failure() const { return last_failure_; }
  std::uint64_t line() const { return cursor_.line; }
  const Grammar& grammar() const { return grammar_; }
  const History& history() const { return history_; }
  bool is_live() const { return cursor_.arrival.read_at.has_value(); }
  bool keeps_context() const { return grammar_.capture_context; }
  bool too_many_streams() const { return streams_.size() > limits::kStreamsPerLog; }
  bool too_many_sites() const { return site_bytes_ > limits::kSiteBytesPerLog; }
  bool too_many_threads() const { return thread_budget_ == 0; }
  std::size_t& thread_budget() { return thread_budget_; }
  std::optional<std::uint32_t> world_size() const { return world_size_; }
  // Of the file's text up to its first evidence, once there is any.
  std::optional<std::uint64_t> fingerprint() const { return fingerprint_; }
  // Of the start of the log's first line.
  std::optional<std::uint64_t> work_fingerprint() const { return work_fingerprint_; }

  void Save(v1::LedgerState& state) const;
  void Restore(const v1::LedgerState& state);

 private:
  std::string KeyOf(const Origin& origin, bool from_device) const;
  // Makes a snapshot of a part's observation.
  void Stamp(const Stream& stream, v1::Observation& observation) const;
  void TakeWork(std::vector<v1::Observation>& changes);
  Part* FindPart(const v1::Observation& observation);

  const Grammar& grammar_;
  const Cursor& cursor_;
  const History& history_;

  std::map<std::string, Stream> streams_;
  // StreamOf's last answer, unless that was for a device's line.
  LastWriter last_writer_;
  Stream* last_stream_ = nullptr;
  std::vector<Part*> changed_;
  std::vector<v1::Observation> sealed_;
  Change change_ = Change::kNone;
  std::vector<v1::Observation> peeked_;

  v1::Work work_;
  bool work_changed_ = false;
  bool records_work_ = true;
  // The work goes on across a rotation, so its snapshots are ordered by the bytes of all files.
  std::uint64_t earlier_bytes_ = 0;
  std::uint64_t work_progress_ = 0;
  std::optional<std::uint64_t> work_fingerprint_;

  std::uint32_t restarts_ = 0;
  When last_failure_;
  bool failed_ = false;
  std::optional<std::uint32_t> opening_rank_;
  std::optional<std::uint32_t> world_size_;
  std::optional<std::uint64_t> fingerprint_;
  std::uint64_t epoch_ = 0;
  std::size_t site_bytes_ = 0;
  std::size_t thread_budget_ = limits::kThreadWordsPerLog;
};

}  // namespace firstfault
