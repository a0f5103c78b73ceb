#include "decoder/fold/evidence_folder.h"

#include "model/evidence.h"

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
  return a.row() == b.row() && a.signature() == b.signature() && a.gpu() == b.gpu();
}

// Makes room by dropping the earliest of what matters least. The first failure always stays.
bool MakeRoom(const Evidence& evidence, Kept& kept) {
  if (kept.size() < limits::kEvidencePerProcess) return true;
  const auto worth = [&](const Evidence& it) {
    if (IsSurvived(it)) return 0;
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

}  // namespace

void EvidenceFolder::Add(Origin origin, Classified&& line, v1::OpenBlock::Chain chain) {
  if (line.evidence.impersonal()) {
    origin.speaker.reset();
  } else if (!origin.speaker) {
    origin.speaker = line.rank;
  }
  if (line.world_size) ledger_.NoteWorldSize(*line.world_size);
  if (line.row->role == Evidence::ROLE_UNSPECIFIED) return;
  const bool ends_launch = line.is(EvidenceRow::kEndsLaunch);
  const bool ends_step = line.is(EvidenceRow::kEndsStep);
  if (chain != v1::OpenBlock::CHAIN_UNSPECIFIED) Link(origin, chain, line.evidence);
  if (line.row->role != Evidence::DETAIL) restarts_.Before(origin, line);
  Keep(origin, std::move(line));
  if (ends_launch) restarts_.EndLaunch(origin);
  if (ends_step) restarts_.EndStep();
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

// Two chained exceptions are one failure: the one that says more stands for it, and the other
// becomes its aftermath.
void EvidenceFolder::Link(const Origin& origin, v1::OpenBlock::Chain chain, Evidence& outer) {
  Ledger::Part* part = ledger_.FindPart(origin, false);
  Evidence* inner = LatestOf(part);
  if (inner == nullptr || inner->role() == Evidence::DETAIL || IsGpuFailure(outer)) return;
  const bool ignored = inner->severity() == Evidence::IGNORED;
  outer.set_severity(
      ignored ? Evidence::IGNORED
              : std::max(std::min(inner->severity(), outer.severity()), Evidence::UNCAUGHT));
  if (inner->role() == Evidence::AFTERMATH || SameThing(*inner, outer)) return;

  // An exception that was being handled is often only the way that the code chose a branch.
  const bool inner_says_more =
      inner->row() != kExceptionRow || outer.role() == Evidence::AFTERMATH ||
      (outer.row() == kExceptionRow && chain == v1::OpenBlock::CHAIN_CAUSED);
  (inner_says_more ? outer : *inner).set_role(Evidence::AFTERMATH);
  if (outer.severity() < inner->severity()) {
    inner->set_severity(outer.severity());
    inner->clear_sequel();
  }
  if (!inner->has_frame() && outer.has_frame() && ledger_.keeps_context())
    *inner->mutable_frame() = outer.frame();
  // The next link of the chain is weighed against the one that stands.
  part->chained = inner_says_more;
  ledger_.Touch(*part, Change::kNews);
}

bool EvidenceFolder::Absorb(const Classified& line, Ledger::Part& part, Evidence& kept) {
  const Evidence& evidence = line.evidence;
  if (line.is(EvidenceRow::kLatest)) return false;
  if (evidence.kernel_time() - kept.kernel_time() > kOneEventSeconds) return false;
  // What was survived once and is only logged again will be survived again.
  if (IsSurvived(kept)) return evidence.severity() >= std::max(kept.severity(), Evidence::LOGGED);

  const bool graver = evidence.severity() < kept.severity();
  const bool adds_frame = evidence.has_frame() && !kept.has_frame();
  const bool adds_host = evidence.has_host() && !kept.has_host();
  if (graver) kept.set_severity(evidence.severity());
  if (adds_frame) *kept.mutable_frame() = evidence.frame();
  if (adds_host) kept.set_host(evidence.host());
  if (graver || adds_frame || adds_host)
    ledger_.Touch(part, graver ? Change::kNews : Change::kGrowth);
  if (evidence.severity() < Evidence::LOGGED && MayBeSurvived(kept))
    sequel_.After(part, kept.severity());
  return true;
}

void EvidenceFolder::Keep(const Origin& origin, Classified&& line) {
  Evidence& evidence = line.evidence;
  const bool own = !IsWorkerExit(evidence);
  Ledger::Stream& stream = ledger_.StreamOf(origin, false);
  if (own && origin.speaker) ledger_.NameRank(stream, *origin.speaker, IsGpuFailure(evidence));
  if (TellsOfEnd(evidence)) restarts_.NoteEnd(origin, IsGpuFailure(evidence));
  Ledger::Part& part = ledger_.PartOf(stream, origin.speaker);
  if (IsGpuFailure(evidence)) ledger_.NoteFailure(part, ledger_.WhenIs(origin));
  part.launches_ended = restarts_.launches_ended();
  // Victims are the many, and what they did last explains nothing.
  const bool failure = evidence.role() == Evidence::FAILURE;
  if (evidence.role() == Evidence::VICTIM || !ledger_.keeps_context()) evidence.clear_frame();

  Kept& kept = *part.observation.mutable_evidence();
  const bool chained = std::exchange(part.chained, false);
  const auto same = std::ranges::find_if(kept, [&](auto& it) { return SameThing(it, evidence); });
  if (same != kept.end()) {
    if (!chained) part.latest = static_cast<int>(same - kept.begin());
    if (Absorb(line, part, *same)) return;
    kept.erase(same);
  }
  const int size = kept.size();
  if (!MakeRoom(evidence, kept)) return part.latest.reset();
  if (!chained || kept.size() < size) part.latest = kept.size();

  const std::string_view what = own ? std::string_view(ErrorKind_Name(evidence.error())) : "exit";
  *evidence.mutable_seen() = ledger_.Sight(origin, what);
  if (failure && !evidence.impersonal() && !IsSurvived(evidence))
    ledger_.AddContext(origin, "", evidence);
  for (int i = evidence.context_size(); i-- > 0 && !evidence.has_step();) {
    if (const auto step = StepOf(evidence.context(i))) evidence.set_step(*step);
  }
  if (MayBeSurvived(evidence)) sequel_.After(part, evidence.severity());
  // Only a job that is running can be stopped.
  if (evidence.role() == Evidence::STOP) sequel_.NoteWorkBefore();
  ledger_.Touch(part, Change::kNews);
  kept.Add(std::move(evidence));
}

}  // namespace firstfault
