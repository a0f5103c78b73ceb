#include "agent/kernel/kernel_events.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "agent/follow/open_file.h"
#include "agent/read/coverage_book.h"
#include "base/printable.h"
#include "model/host_job.h"
#include "model/own_evidence.h"
#include "model/values.h"

namespace firstfault {
namespace {

// Lines about one device that are no further apart are one event.
constexpr absl::Duration kSameEventWithin = absl::Seconds(2);
// How long an event waits for a job to fail, or to show that it goes on.
constexpr absl::Duration kDecideAfter = absl::Seconds(5);
constexpr absl::Duration kSameTimeWithin = absl::Minutes(1);
// A job that prints for this long after an event, with no failure, has survived it.
constexpr absl::Duration kOutlivedAfter = absl::Seconds(30);
// Longer than a collective's default timeout.
constexpr absl::Duration kKeepEventsFor = absl::Minutes(15);
constexpr std::size_t kMostEvents = 256;
constexpr std::size_t kMostEventLines = 32;
constexpr std::size_t kMostTroubles = 256;

constexpr unsigned BitOf(int kind) { return 1U << (kind & 31); }

absl::Time WhenSeen(const v1::Sighting& seen) {
  return ToTime(seen.has_read_at() ? seen.read_at() : seen.written_by());
}

}  // namespace

class KernelEvents::Writers {
 public:
  bool Exist(const KnownJob& job) {
    return std::ranges::any_of(job.files,
                               [&](auto& file) { return !files().WritersOf(file.first).empty(); });
  }

  bool AreGone(const KnownJob& job) {
    return !job.files.empty() && job.own_disk && !Exist(job) &&
           files().Shows(StampOf(job.files.begin()->first).value_or(Stamp()).owner);
  }

 private:
  const OpenFiles& files() { return files_ ? *files_ : files_.emplace(Processes()); }

  std::optional<OpenFiles> files_;
};

KernelEvents::Event& KernelEvents::EventFor(const KernelLine& line, absl::Time now) {
  for (auto event = events_.rbegin(); event != events_.rend(); ++event) {
    const KernelLine& first = event->first;
    const bool same_process = !line.pid || !first.pid || line.pid == first.pid;
    if (first.device == line.device && same_process && line.time - first.time < kSameTimeWithin &&
        absl::AbsDuration(line.time - event->last_line_at) <= kSameEventWithin) {
      return *event;
    }
  }
  if (events_.size() >= kMostEvents) {
    const auto spare =
        std::ranges::find_if(events_, [](const Event& it) { return it.decided || !it.hardware(); });
    events_.erase(spare == events_.end() ? events_.begin() : spare);
  }
  return events_.emplace_back(Event{.first = line, .heard_at = now});
}

void KernelEvents::Classify(Event& event) const {
  for (const v1::Observation& part : DecodeSideLog(reader_, {}, event.first.path, event.lines)) {
    for (const v1::Evidence& evidence : part.evidence()) {
      const bool contained = evidence.action() == v1::Cause::RETRY;
      const bool says_less =
          (contained || evidence.only_explains()) && event.kind != v1::Cause::KIND_UNSPECIFIED;
      if (evidence.role() != v1::Evidence::FAILURE || event.hardware() || says_less) continue;
      event.kind = evidence.kind();
      event.contained = contained;
      event.only_explains = evidence.only_explains();
    }
  }
}

void KernelEvents::Add(KernelLine line, absl::Time now) {
  Event& event = EventFor(line, now);
  event.last_line_at = line.time;
  if (event.lines.size() >= kMostEventLines ||
      !event.codes.emplace(line.code, line.pid.has_value()).second) {
    return;
  }
  if (!event.first.pid) {
    event.first.pid = line.pid;
    event.first.owner = std::move(line.owner);
    event.first.outputs = std::move(line.outputs);
  }
  Arrival arrival{.stale_before = now - stale_after_};
  (line.live ? arrival.read_at : arrival.written_by) = line.time;
  event.lines.push_back({line.text + "\n", arrival, line.number});
  const bool was_hardware = event.hardware();
  Classify(event);
  if (event.hardware() && !was_hardware) event.decided = false;
}

void KernelEvents::Hear(const v1::Observation& observation) {
  if (const std::string& host = observation.writer().host(); !host.empty() && host != reader_.host)
    return;
  std::vector<Trouble> found;
  for (const v1::Finding& finding : observation.asserts())
    found.push_back({WhenSeen(finding.seen()), BitOf(v1::Cause::GPU_FAULT), false, true});
  for (const v1::Evidence& evidence : observation.evidence()) {
    const bool died = evidence.role() == v1::Evidence::EXIT && evidence.exit_code() != 0;
    const bool waited = evidence.role() == v1::Evidence::VICTIM;
    if (!died && !waited && evidence.role() != v1::Evidence::FAILURE) continue;
    Trouble& trouble =
        found.emplace_back(Trouble{WhenSeen(evidence.seen()), BitOf(evidence.kind()), waited});
    for (const int kind : evidence.explained_by()) trouble.explained_by |= BitOf(kind);
    if (evidence.error() == v1::DEVICE_ASSERT) trouble.explained_by |= BitOf(v1::Cause::GPU_FAULT);
    trouble.own = evidence.role() == v1::Evidence::FAILURE;
    if (evidence.has_pid()) trouble.pid = static_cast<pid_t>(evidence.pid());
  }
  if (found.empty()) return;

  std::vector<Trouble>& known = troubles_[observation.stream().job_id()];
  for (const Trouble& trouble : found) {
    // Thousands of ranks say the same at once.
    if (std::ranges::none_of(known, [&](const Trouble& it) {
          return it.explained_by == trouble.explained_by && it.waited == trouble.waited &&
                 it.pid == trouble.pid &&
                 absl::AbsDuration(it.time - trouble.time) < absl::Seconds(1);
        })) {
      known.push_back(trouble);
    }
  }
  if (known.size() > kMostTroubles) known.erase(known.begin(), known.end() - kMostTroubles);
  if (troubles_.size() <= kMostTroubles) return;
  troubles_.erase(
      std::ranges::min_element(troubles_, {}, [](auto& job) { return job.second.back().time; }));
}

bool KernelEvents::HasTrouble(const std::string& job, absl::Time from, absl::Time to) const {
  const auto known = troubles_.find(job);
  return known != troubles_.end() && std::ranges::any_of(known->second, [&](const Trouble& it) {
           return it.time >= from && it.time <= to;
         });
}

bool KernelEvents::FailsWith(const std::string& job, const Event& event) const {
  const auto known = troubles_.find(job);
  return known != troubles_.end() && std::ranges::any_of(known->second, [&](const Trouble& it) {
           const absl::Duration after = it.time - event.first.time;
           const bool explained = (it.explained_by & BitOf(event.kind)) != 0;
           if (after < -kSameTimeWithin) return false;
           if (after > kSameTimeWithin) return event.hardware() && (explained || it.waited);
           // A broken GPU shows in every way, but not before it breaks.
           return explained || (event.hardware() && after > -kSameEventWithin);
         });
}

bool KernelEvents::FailsOfItsOwn(const std::string& job, const Event& event) const {
  const auto known = troubles_.find(job);
  if (known == troubles_.end()) return false;
  const auto first = std::ranges::find_if(known->second, [&](const Trouble& it) {
    return it.own && absl::AbsDuration(it.time - event.first.time) <= kSameTimeWithin;
  });
  return first != known->second.end() && (first->explained_by & BitOf(event.kind)) == 0;
}

void KernelEvents::NoteJobs(Event& event, const KnownJobs& jobs, Writers& writers) const {
  const absl::Time time = event.first.time;
  event.present.emplace();
  for (const auto& [id, job] : jobs) {
    if (!job.here || job.ended_at.value_or(time) < time - kSameTimeWithin) continue;
    event.present->insert(id);
    const bool just_wrote = absl::AbsDuration(job.last_write - time) < kSameTimeWithin &&
                            !HasTrouble(id, time - kKeepEventsFor, time);
    if (job.ended_at ? *job.ended_at >= time
                     : just_wrote || (event.first.live && (job.scheduled || writers.Exist(job)))) {
      event.running.insert(id);
    }
  }
}

KernelEvents::Tie& KernelEvents::TieTo(Event& event, const v1::LogIdentity& job) const {
  const auto [tie, added] = event.ties.try_emplace(job.stream().job_id(), Tie{job});
  if (!added) return tie->second;
  v1::LogIdentity& identity = tie->second.identity;
  // A log for each event, so that each joins the attempt of its own time.
  identity.mutable_stream()->set_log(
      fmt::format("{}{} at {}", kAgentsKernelLog, reader_.host, event.first.key));
  spdlog::info("the kernel's line {} goes to {}", event.first.key, Printable(tie->first));
  return tie->second;
}

bool KernelEvents::TieByProcess(Event& event, const KnownJobs& jobs) const {
  const KernelLine& line = event.first;
  for (const std::set<std::string>& paths : line.outputs) {
    std::map<std::string, const v1::Writer*> found;
    for (const auto& [id, job] : jobs) {
      for (const auto& [path, writer] : job.files) {
        if (paths.contains(path)) found[id] = &writer;
      }
    }
    if (found.size() > 1) break;
    if (found.empty()) continue;
    const auto& [id, stated] = *found.begin();
    v1::Writer& writer = *TieTo(event, jobs.at(id).identity).identity.mutable_writer();
    if (stated->has_rank() && &paths == &line.outputs.front()) writer.set_rank(stated->rank());
    return true;
  }
  for (const auto& [id, job] : jobs) {
    const auto known = troubles_.find(id);
    const bool logged =
        line.pid && job.here && known != troubles_.end() &&
        std::ranges::any_of(known->second, [&](const Trouble& it) {
          return it.pid == line.pid && absl::AbsDuration(it.time - line.time) < kSameTimeWithin;
        });
    if (!logged && !IsOwner(job, line.owner)) continue;
    TieTo(event, job.identity);
    return true;
  }
  return false;
}

void KernelEvents::TieByFailure(Event& event, const KnownJobs& jobs, Writers& writers) const {
  // A program's fault is one job's.
  if (!event.hardware() && !event.ties.empty()) return;
  std::vector<const KnownJob*> failing;
  for (const auto& [id, job] : jobs) {
    if (!job.here || event.ties.contains(id) || !FailsWith(id, event)) continue;
    // Its first lines may be those of its failure.
    const absl::Time time = event.first.time;
    if (!event.present->contains(id) &&
        !HasTrouble(id, time - kSameTimeWithin, time + kDecideAfter))
      continue;
    const bool anothers = (job.scheduled && !event.first.owner.empty()) ||
                          (event.traced() && !job.scheduled && writers.Exist(job));
    if (event.hardware() || !anothers) failing.push_back(&job);
  }
  if (!event.hardware() && failing.size() > 1) return;
  for (const KnownJob* job : failing) TieTo(event, job->identity);
}

void KernelEvents::TieBySilence(Event& event, const KnownJobs& jobs, Writers& writers) const {
  if (event.only_explains || event.running.size() != 1 || !event.first.owner.empty()) return;
  const auto found = jobs.find(*event.running.begin());
  if (found == jobs.end()) return;
  const KnownJob& job = found->second;
  if (job.last_write > event.first.time + kSameEventWithin || job.exit_code == 0) return;
  if (event.traced() && !job.scheduled && writers.Exist(job)) return;
  // An oom-kill leaves no word in the log of a job that has only the one process.
  const bool killed = event.kind == v1::Cause::HOST_OUT_OF_MEMORY && !job.scheduled;
  if (event.hardware() || (killed && writers.AreGone(job))) TieTo(event, job.identity);
}

void KernelEvents::TieToHost(Event& event, Sink& sink) {
  v1::LogIdentity host;
  host.mutable_stream()->set_job_id(std::string(kHostJobPrefix) + reader_.host);
  if (event.ties.contains(host.stream().job_id())) return;
  *host.mutable_labels() = reader_.naming.Name({}).identity.labels();
  const absl::Time last = std::exchange(last_host_fault_, event.first.time);
  if (absl::AbsDuration(event.first.time - last) > kKeepEventsFor)
    host_generation_ = event.first.key;
  v1::LogIdentity& identity = TieTo(event, host).identity;
  identity.mutable_stream()->set_log(std::string(kAgentsKernelLog) + reader_.host);
  identity.mutable_stream()->mutable_run()->set_generation(host_generation_);
  CoverageBook book;
  book.AddLog(identity, std::nullopt);
  book.Publish(sink);
}

bool KernelEvents::Send(const Event& event, Tie& tie, bool outlived, absl::Time now,
                        Sink& sink) const {
  if (tie.lines_sent == event.lines.size() && tie.outlived == outlived) return false;
  tie.lines_sent = event.lines.size();
  tie.outlived = outlived;
  std::vector<v1::Observation> parts =
      DecodeSideLog(reader_, tie.identity, event.first.path, event.lines, tie.revision++);
  for (v1::Observation& part : parts) {
    part.set_source(event.first.key);
    part.mutable_writer()->set_host(reader_.host);
    if (!outlived) continue;
    for (v1::Evidence& evidence : *part.mutable_evidence())
      *evidence.mutable_sequel()->mutable_seen()->mutable_read_at() = ToTimestamp(now);
  }
  sink.Observe(std::move(parts));
  return true;
}

bool KernelEvents::undecided() const { return !std::ranges::all_of(events_, &Event::decided); }

bool KernelEvents::Step(absl::Time now, const KnownJobs& jobs, bool finishing, Sink& sink) {
  Writers writers;
  bool sent = false;
  for (Event& event : events_) {
    const bool waited = finishing || absl::AbsDuration(now - event.heard_at) >= kDecideAfter;
    if (event.kind == v1::Cause::KIND_UNSPECIFIED) {
      event.decided = waited;
      continue;
    }
    if (!event.present) NoteJobs(event, jobs, writers);
    if (event.ties.empty()) TieByProcess(event, jobs);
    // A flood's pid may be in its last line.
    if (event.first.pid || waited || now - event.last_line_at > kSameEventWithin / 2)
      TieByFailure(event, jobs, writers);
    if (!event.decided && waited && event.ties.empty()) TieBySilence(event, jobs, writers);
    event.decided |= waited || !event.ties.empty();

    const absl::Time time = event.first.time;
    const auto outlived = [&](const std::string& id) {
      const auto job = jobs.find(id);
      if (job == jobs.end()) return event.ties.at(id).outlived;
      return job->second.last_write > time + kOutlivedAfter && !FailsWith(id, event) &&
             !HasTrouble(id, time - kSameEventWithin, time + kSameTimeWithin);
    };
    // The host must be marked, even where no job's verdict will blame it.
    if (event.hardware() && event.decided && std::ranges::all_of(event.ties, [&](auto& tie) {
          return outlived(tie.first) || FailsOfItsOwn(tie.first, event);
        })) {
      TieToHost(event, sink);
    }
    for (auto& [id, tie] : event.ties) sent |= Send(event, tie, outlived(id), now, sink);
  }
  std::erase_if(events_, [&](const Event& event) {
    const absl::Duration age = absl::AbsDuration(now - event.heard_at);
    return event.decided && age > (event.hardware() ? kKeepEventsFor : 2 * kSameTimeWithin);
  });
  return sent;
}

}  // namespace firstfault
