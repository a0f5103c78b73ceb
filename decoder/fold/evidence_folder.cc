#include "decoder/fold/evidence_folder.h"

#include "base/shortened.h"
#include "decoder/formats/kernel_line.h"
#include "decoder/formats/message.h"
#include "model/evidence.h"
#include "model/reasons.h"
#include "model/work.h"

namespace firstfault {
namespace {

using v1::Evidence;
using Kept = google::protobuf::RepeatedPtrField<Evidence>;

// One fault makes the kernel log hundreds of lines.
constexpr std::int64_t kOneEventSeconds = 60;

Evidence* LatestOf(Ledger::Part* part) {
  if (part == nullptr || !part->latest || *part->latest >= part->observation.evidence_size())
    return nullptr;
  return part->observation.mutable_evidence(*part->latest);
}

bool SameThing(const Evidence& a, const Evidence& b) {
  const bool of_host = a.action() == v1::Cause::RETRY_ELSEWHERE || a.has_gpu();
  const bool other_bad_host = of_host && a.has_host() && b.has_host() && a.host() != b.host();
  return a.row() == b.row() && a.signature() == b.signature() && a.gpu() == b.gpu() &&
         !other_bad_host;
}

// JAX lists the tasks that it has lost, one to a line.
void AddAbsent(const Evidence& from, Evidence& into) {
  constexpr int kMostTasks = 64;
  auto& absent = *into.mutable_collective()->mutable_absent();
  for (const std::uint32_t task : from.collective().absent()) {
    if (absent.size() < kMostTasks && std::ranges::count(absent, task) == 0) absent.Add(task);
  }
}

// The job has done or printed a good deal since.
bool IsLongPast(const Evidence& evidence, const v1::WorkTally& now) {
  const v1::WorkTally since = Between(evidence.before(), now);
  if (IsGpuFailure(evidence) || evidence.has_concern()) return false;
  return since.steps() + since.other_work() >= kFewSteps ||
         (evidence.severity() >= Evidence::LOGGED && since.lines() >= kManyLines);
}

// Makes room by dropping the earliest of what matters least. The first failure always stays.
bool MakeRoom(const Evidence& evidence, const v1::WorkTally& tally, Kept& kept) {
  if (kept.size() < limits::kEvidencePerProcess) return true;
  const auto worth = [&](const Evidence& it) {
    if (IsSurvived(it) || (&it != &evidence && IsLongPast(it, tally))) return 0;
    if (it.severity() == Evidence::LOGGED || it.role() == Evidence::DETAIL) return 1;
    const auto alike = std::ranges::find(kept, it.row(), &Evidence::row);
    return alike != kept.end() && &*alike != &it ? 2 : 3;
  };
  const auto least = std::ranges::min_element(kept, {}, worth);
  // Past the limit there is still room for one of each row that ends a process.
  if (worth(*least) == 3) return worth(evidence) == 3;
  if (worth(*least) > 0 && worth(*least) >= worth(evidence)) return false;
  kept.erase(least);
  return true;
}

// Of a process's many exceptions, the first and the latest few are kept whole.
void ThinExceptions(Kept& kept) {
  int whole = 0;
  for (int i = kept.size() - 1; i > 0; --i) {
    if (!kept[i].has_message() && kept[i].traceback().empty()) continue;
    if (++whole < limits::kWholeExceptions - 1) continue;
    if (kept[i].has_message()) kept[i].set_message(kept[i].text() + "\n... (the rest was cut)");
    Evidence().mutable_traceback()->Swap(kept[i].mutable_traceback());
  }
}

// It says that something ended badly, and not why.
bool IsSilentEnd(const Evidence& evidence) {
  return evidence.role() == Evidence::EXIT
             ? evidence.blamed() && evidence.exit_code() != 0
             : evidence.role() == Evidence::AFTERMATH && evidence.impersonal();
}

}  // namespace

void EvidenceFolder::Add(Origin origin, Classified&& line, v1::OpenBlock::Chain chain) {
  if (line.evidence.impersonal()) {
    origin.speaker.reset();
  } else if (!origin.speaker) {
    origin.speaker = line.rank;
  }
  if (line.world_size) ledger_.NoteWorldSize(*line.world_size);
  if (line.rule->harmless()) return;
  const bool ends_launch = line.is(Rule::kEndsLaunch);
  const bool ends_step = line.is(Rule::kEndsStep);
  const bool ends_job = line.is(Rule::kEndsJob);
  if (chain != v1::OpenBlock::CHAIN_UNSPECIFIED) {
    Link(origin, chain, line.evidence);
    if (line.script != kModuleRunner) line.script = 0;
  }
  if (line.rule->facts.role() != Evidence::DETAIL) sections_.Before(origin, line);
  Keep(origin, std::move(line));
  if (ends_launch) sections_.EndLaunch(origin);
  if (ends_step) sections_.EndStep(ends_job);
}

void EvidenceFolder::AddQuoted(const Origin& origin, Classified&& line) {
  if (line.evidence.role() == Evidence::AFTERMATH) return;
  line.evidence.set_severity(std::min(line.evidence.severity(), Evidence::UNCAUGHT));
  Keep(origin, std::move(line));
}

void EvidenceFolder::AddFrame(const Origin& origin, const FrameText& frame) {
  Ledger::Part* part = ledger_.FindPart(origin, false);
  Evidence* latest = LatestOf(part);
  if (latest == nullptr || latest->has_frame() || !ledger_.keeps_context()) return;
  frame.CopyTo(*latest->mutable_frame());
  ledger_.Touch(*part, Change::kGrowth);
}

bool EvidenceFolder::AddToMessage(const Origin& origin, std::uint32_t first_line,
                                  std::string_view text) {
  Ledger::Part* part = ledger_.FindPart(origin, false);
  if (part == nullptr) return false;
  Kept& kept = *part->observation.mutable_evidence();
  const auto exception =
      std::ranges::find(kept, first_line, [](const Evidence& it) { return it.seen().line(); });
  // The same line again is another process's.
  if (exception == kept.end() || exception->role() == Evidence::VICTIM || exception->text() == text)
    return false;
  // PyTorch puts the rank before each line of a message, and a user's own may have any form.
  const auto& frames = exception->traceback();
  const bool any_line = origin.speaker || exception->has_message() ||
                        (!frames.empty() && frames.rbegin()->source().starts_with("raise "));
  if (!any_line && !IsSecondLine(exception->text(), text)) return false;
  if (!exception->has_message()) {
    exception->set_message(exception->text());
    // The first line only announced what was wrong.
    if (exception->says().ends_with(':')) {
      exception->set_says(
          Shortened(exception->says() + ' ' + std::string(Trim(text)), limits::kSentenceBytes));
    }
  }
  ledger_.Touch(*part, Change::kGrowth);
  return AppendToMessage(text, *exception->mutable_message());
}

// Two chained exceptions are one failure: the one that says more stands for it, and the other
// becomes its aftermath.
void EvidenceFolder::Link(const Origin& origin, v1::OpenBlock::Chain chain, Evidence& outer) {
  Ledger::Part* part = ledger_.FindPart(origin, false);
  Evidence* inner = LatestOf(part);
  if (inner == nullptr || inner->role() == Evidence::DETAIL || IsGpuFailure(outer)) return;
  const bool ignored = inner->severity() == Evidence::IGNORED;
  outer.set_severity(
      ignored ? Evidence::IGNORED
              : std::min(std::max(inner->severity(), Evidence::UNCAUGHT), outer.severity()));
  if (inner->role() == Evidence::AFTERMATH || SameThing(*inner, outer)) return;

  // An exception that was being handled is often only the way that the code chose a branch.
  const bool inner_says_more = !IsPlainException(*inner) || outer.role() == Evidence::AFTERMATH ||
                               (IsPlainException(outer) && chain == v1::OpenBlock::CHAIN_CAUSED);
  (inner_says_more ? outer : *inner).set_role(Evidence::AFTERMATH);
  if (outer.severity() < inner->severity()) {
    inner->set_severity(outer.severity());
    inner->clear_sequel();
    *inner->mutable_before() = ledger_.tally();
  }
  if (!inner->has_frame() && outer.has_frame() && ledger_.keeps_context()) {
    *inner->mutable_frame() = outer.frame();
    *inner->mutable_traceback() = outer.traceback();
  }
  // The next link of the chain is weighed against the one that stands.
  part->chained = inner_says_more;
  ledger_.Touch(*part, Change::kNews);
}

bool EvidenceFolder::Absorb(const Origin& origin, const Classified& line, Ledger::Part& part,
                            Evidence& kept) {
  const Evidence& evidence = line.evidence;
  const bool graver = evidence.severity() < kept.severity();
  // An error that was survived must not hide its fatal repeat, which has its own line and context.
  if (line.is(Rule::kLatest) || evidence.kernel_time() - kept.kernel_time() > kOneEventSeconds ||
      IsLongPast(kept, ledger_.tally()) || kept.has_sequel() || (IsSurvived(kept) && graver)) {
    return false;
  }
  if (graver) kept.set_severity(evidence.severity());
  if (evidence.has_frame() && !kept.has_frame()) {
    *kept.mutable_frame() = evidence.frame();
    *kept.mutable_traceback() = evidence.traceback();
  }
  if (evidence.has_host() && !kept.has_host()) kept.set_host(evidence.host());
  if (evidence.row() == kJaxDeadTaskRow) AddAbsent(evidence, kept);
  // srun may take several lines for one host's tasks, and only another host's are a repeat.
  if (evidence.row() != kTaskExitRow || !evidence.has_host() || evidence.host() != kept.host())
    kept.set_repeats(SaturatingSum(kept.repeats(), 1));
  ledger_.Locate(origin, *kept.mutable_last_seen());
  *kept.mutable_before() = ledger_.tally();
  ledger_.TakeFingerprint(part.stream->prefix, "repeat");
  ledger_.Touch(part, graver ? Change::kNews : Change::kGrowth);
  return true;
}

void EvidenceFolder::NoteGravity(const Classified& line, Ledger::Part& part) {
  const Evidence& evidence = line.evidence;
  if (evidence.severity() >= Evidence::LOGGED || evidence.role() == Evidence::DETAIL) return;
  // A stall may end, and then the job goes on as it was.
  if (evidence.row() == kStallRow) return;
  if (evidence.role() == Evidence::STOP) return sections_.NoteStop();
  sections_.NoteDeath(line.script);
  if (line.script == 0 || line.script == kModuleRunner) return;
  const std::uint32_t steps = ledger_.tally().steps();
  if (std::exchange(part.steps_at_exception, steps).value_or(steps) < steps)
    part.observation.set_exceptions_outlived(
        SaturatingSum(part.observation.exceptions_outlived(), 1));
}

void EvidenceFolder::AddLastLines(const Origin& origin, Evidence& exit) const {
  // A launcher's summary comes long after the lines that its first word had before it.
  const bool sums_up = IsWorkerExit(exit) && exit.has_pid() && origin.speaker;
  if (const Ledger::Part* own =
          sums_up ? ledger_.FindPart(origin.WithSpeaker({}), false) : nullptr) {
    for (const Evidence& first : own->observation.evidence()) {
      if (IsFirstWord(first) && first.pid() == exit.pid())
        *exit.mutable_context() = first.context();
    }
  }
  if (!exit.context().empty()) return;
  const auto local_rank = exit.has_local_rank() ? std::optional(exit.local_rank()) : std::nullopt;
  for (std::string& text : ledger_.history().LastLines(ledger_.grammar(), origin, local_rank))
    exit.add_context(std::move(text));
}

// Adds where and when the line came, and what led up to it.
void EvidenceFolder::Place(const Origin& origin, Classified& line) const {
  Evidence& evidence = line.evidence;
  const std::string_view what =
      IsWorkerExit(evidence) ? "exit" : std::string_view(ErrorKind_Name(evidence.error()));
  v1::Sighting& seen = *evidence.mutable_seen() = ledger_.Sight(origin, what);
  const auto date = line.is(Rule::kKernel) ? KernelDateOf(evidence.text()) : std::nullopt;
  if (date && !seen.has_printed_at()) {
    *seen.mutable_printed_at() = ToTimestamp(*date);
    seen.set_zone_unknown(true);
  }
  *evidence.mutable_before() = ledger_.tally();
  if (IsSilentEnd(evidence)) AddLastLines(origin, evidence);
  if (evidence.role() != Evidence::FAILURE || evidence.impersonal() || IsSurvived(evidence)) return;
  ledger_.AddContext(origin, "", evidence);
  if (const auto step = LatestStep(ledger_.work())) evidence.set_step(*step);
}

void EvidenceFolder::Keep(const Origin& origin, Classified&& line) {
  Evidence& evidence = line.evidence;
  Ledger::Stream& stream = ledger_.StreamOf(origin, false);
  if (!IsWorkerExit(evidence) && origin.speaker)
    ledger_.NameRank(stream, *origin.speaker, IsGpuFailure(evidence));
  if (TellsOfEnd(evidence)) sections_.NoteEnd(origin, IsGpuFailure(evidence));
  Ledger::Part& part = ledger_.PartOf(stream, origin.speaker);
  if (IsGpuFailure(evidence)) ledger_.NoteFailure(part, ledger_.WhenIs(origin));
  part.launches_ended = sections_.launches_ended();
  NoteGravity(line, part);
  // Victims are the many, and what they did last explains nothing.
  if (evidence.role() == Evidence::VICTIM || !ledger_.keeps_context()) {
    evidence.clear_frame();
    Evidence().mutable_traceback()->Swap(evidence.mutable_traceback());
  }

  Kept& kept = *part.observation.mutable_evidence();
  const bool chained = std::exchange(part.chained, false);
  const auto same = std::ranges::find_if(kept, [&](auto& it) { return SameThing(it, evidence); });
  Change change = Change::kNews;
  if (same != kept.end()) {
    if (!chained) part.latest = static_cast<int>(same - kept.begin());
    if (Absorb(origin, line, part, *same)) return;
    const bool outlived = IsLongPast(*same, ledger_.tally());
    evidence.set_repeats(SaturatingSum(same->repeats(), 1));
    evidence.set_times_outlived(SaturatingSum(same->times_outlived(), outlived ? 1 : 0));
    if (outlived && evidence.severity() >= same->severity()) change = Change::kGrowth;
    *evidence.mutable_before_first() = same->before_first();
    kept.erase(same);
  } else {
    *evidence.mutable_before_first() = ledger_.tally();
  }
  const int size = kept.size();
  if (!MakeRoom(evidence, ledger_.tally(), kept)) return part.latest.reset();
  if (!chained || kept.size() < size) part.latest = kept.size();
  Place(origin, line);
  ledger_.Touch(part, change);
  ThinExceptions(kept);
  kept.Add(std::move(evidence));
}

}  // namespace firstfault
