#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/jobs/jobs.h"
#include "agent/jobs/processes.h"
#include "agent/jobs/side_log.h"
#include "agent/kernel/kernel_listener.h"
#include "agent/read/sink.h"

namespace firstfault {

// Gathers the kernel's lines into events, and gives each to the job that it befell: the one whose
// process it names, else those that fail with it, else the only one here if that falls silent. A
// hardware fault that befell no job goes to the host's own (model/host_job.h).
class KernelEvents {
 public:
  // `reader` must outlive it.
  KernelEvents(const Reader& reader, absl::Duration stale_after)
      : reader_(reader), stale_after_(stale_after) {}

  void Add(KernelLine line, absl::Time now);
  // Notes how a job's own logs say that it fails.
  void Hear(const v1::Observation& observation);
  // Returns whether it gave `sink` anything. With `finishing`, no event waits any longer.
  bool Step(absl::Time now, const KnownJobs& jobs, bool finishing, Sink& sink);

  bool empty() const { return events_.empty(); }
  // An event is still waiting to see which job it befell.
  bool undecided() const;

 private:
  // A sign, in a job's own logs, that it is failing.
  struct Trouble {
    absl::Time time;
    // A bit for each kind of cause that would explain it.
    unsigned explained_by = 0;
    // For another process, or else it may be the process's own failure.
    bool waited = false;
    bool own = false;
    std::optional<pid_t> pid;
  };

  struct Tie {
    v1::LogIdentity identity;
    bool outlived = false;
    std::size_t lines_sent = 0;
    std::uint32_t revision = 0;
  };

  struct Event {
    // The first line, with what later ones said about the process.
    KernelLine first;
    absl::Time heard_at;
    absl::Time last_line_at;
    std::vector<SideLine> lines;
    // The Xids among them, and whether with a pid.
    std::set<std::pair<std::uint32_t, bool>> codes;
    // Unspecified if the lines are harmless.
    v1::Cause::Kind kind = v1::Cause::KIND_UNSPECIFIED;
    // The jobs that may have been on this host then, and those of them that were running.
    std::optional<std::set<std::string>> present;
    std::set<std::string> running;
    bool decided = false;
    std::map<std::string, Tie> ties;

    // The GPU stopped one program, and goes on serving others.
    bool contained = false;
    // It is no failure by itself.
    bool only_explains = false;

    bool hardware() const {
      return kind == v1::Cause::GPU_HARDWARE && !contained && !only_explains;
    }
    // Its process was found, so it is known where that writes.
    bool traced() const { return !first.outputs.empty() && !first.outputs.front().empty(); }
  };

  // Looks at /proc when first asked.
  class Writers;

  Event& EventFor(const KernelLine& line, absl::Time now);
  void Classify(Event& event) const;
  void NoteJobs(Event& event, const KnownJobs& jobs, Writers& writers) const;
  bool FailsWith(const std::string& job, const Event& event) const;
  // In a way that the event does not explain.
  bool FailsOfItsOwn(const std::string& job, const Event& event) const;
  bool HasTrouble(const std::string& job, absl::Time from, absl::Time to) const;
  bool TieByProcess(Event& event, const KnownJobs& jobs) const;
  void TieByFailure(Event& event, const KnownJobs& jobs, Writers& writers) const;
  void TieBySilence(Event& event, const KnownJobs& jobs, Writers& writers) const;
  void TieToHost(Event& event, Sink& sink);
  Tie& TieTo(Event& event, const v1::LogIdentity& job) const;
  bool Send(const Event& event, Tie& tie, bool outlived, absl::Time now, Sink& sink) const;

  const Reader& reader_;
  absl::Duration stale_after_;
  // Oldest first.
  std::deque<Event> events_;
  // By job.
  std::map<std::string, std::vector<Trouble>> troubles_;
  // Faults that follow each other closely are one attempt of the host's job.
  std::string host_generation_;
  absl::Time last_host_fault_ = absl::InfinitePast();
};

}  // namespace firstfault
