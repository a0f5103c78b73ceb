#include "decoder/fold/assert_folder.h"

#include <fmt/core.h>

#include "base/text.h"
#include "decoder/fold/sites.h"
#include "decoder/formats/classify.h"
#include "model/evidence.h"
#include "model/sites.h"

namespace firstfault {
namespace {

std::string SiteLabel(const v1::Finding& finding) {
  return fmt::format("{}:{}", finding.file(), finding.line());
}

}  // namespace

Ledger::Site* AssertFolder::AddSite(const Origin& origin, Ledger::Part& part,
                                    AssertRecord& record) {
  v1::Finding& line = record.finding;
  const bool log_is_full = ledger_.too_many_sites();
  const bool first_assert = !record.warning && part.observation.asserts().empty();
  if (!first_assert && (log_is_full || part.sites.size() >= limits::kSitesPerProcess ||
                        part.site_bytes > limits::kSiteBytesPerProcess)) {
    return nullptr;
  }
  if (log_is_full) {
    line.set_function(ToField(line.function(), limits::kPrefixBytes));
  } else {
    ledger_.AddContext(origin, record.before, line);
  }
  *line.mutable_seen() = ledger_.Sight(origin, SiteLabel(line));
  if (const auto& at = record.coordinates) {
    line.set_block(fmt::format("{},{},{}", (*at)[0], (*at)[1], (*at)[2]));
    line.set_thread(fmt::format("{},{},{}", (*at)[3], (*at)[4], (*at)[5]));
  }
  v1::Finding& finding =
      record.warning ? *part.observation.add_warnings() : *part.observation.add_asserts();
  finding = std::move(line);
  ledger_.Touch(part, Change::kNews);
  return &ledger_.Track(part, finding, record.warning);
}

Ledger::Site* AssertFolder::Add(const Origin& origin, AssertRecord record) {
  if (!record.warning) sections_.BeforeGpuFailure(origin, true, false);
  Ledger::Stream& stream = ledger_.StreamOf(origin, true);
  if (origin.speaker) ledger_.NameRank(stream, *origin.speaker, !record.warning);
  Ledger::Part& part = ledger_.PartOf(stream, origin.speaker);
  if (!record.warning) {
    ledger_.NoteFailure(part, ledger_.WhenIs(origin));
    if (record.finding.has_probe() && origin.speaker) ledger_.OpenWith(*origin.speaker);
    sections_.NoteEnd(origin, true);
    sections_.NoteDeath();
  }

  Ledger::Site* site = nullptr;
  Kinship closest = Kinship::kUnrelated;
  bool has_rival = false;
  for (const std::unique_ptr<Ledger::Site>& known : part.sites) {
    if (known->warning != record.warning) continue;
    has_rival |= known->finding->line() == record.finding.line();
    if (const Kinship kinship = Compare(*known->finding, record.finding); kinship > closest) {
      closest = kinship;
      site = known.get();
    }
  }
  if (closest < Kinship::kTwins) {
    site = AddSite(origin, part, record);
    // An earlier line may now belong to another site than it did.
    if (site != nullptr && has_rival) ledger_.NewEpoch();
  } else {
    ledger_.TakeFingerprint(stream.prefix, SiteLabel(record.finding));
    const bool had_message = site->finding->has_message();
    if (Absorb(record.finding, *site->finding)) ledger_.NewEpoch();
    if (had_message != site->finding->has_message()) ledger_.Touch(part, Change::kNews);
  }

  if (site == nullptr) {
    ledger_.TakeFingerprint(stream.prefix, "");
    part.observation.set_lines_left_out(SaturatingSum(part.observation.lines_left_out(), 1));
    ledger_.Touch(part, Change::kGrowth);
    return nullptr;
  }
  Count(*site, 1,
        record.coordinates ? std::span(&*record.coordinates, 1) : std::span<Coordinates>());
  return site;
}

bool AssertFolder::Repeat(Ledger::Site& site, const Repeats& repeats) {
  if (!site.warning) {
    if (Sections::LongAfter(site.part->stream->last_failure, repeats.first) || sections_.started())
      return false;
    sections_.NoteDeath();
    ledger_.NoteFailure(*site.part, repeats.last);
  }
  Count(site, repeats.lines, repeats.threads);
  return true;
}

void AssertFolder::Count(Ledger::Site& site, std::size_t lines,
                         std::span<const Coordinates> threads) {
  const std::uint32_t new_threads = site.threads.Insert(threads, ledger_.thread_budget());
  v1::Finding& finding = *site.finding;
  finding.set_lines(SaturatingSum(finding.lines(), lines));
  if (new_threads > 0) finding.set_threads(finding.threads() + new_threads);
  if (!site.warning) *site.part->observation.mutable_before_asserts() = ledger_.tally();
  ledger_.Touch(*site.part, Change::kGrowth);
}

void AssertFolder::AddLaunch(const Origin& origin, const v1::Finding& site) {
  Ledger::Part* part = ledger_.FindPart(origin, true);
  if (part == nullptr) return;
  for (v1::Finding& finding : *part->observation.mutable_asserts()) {
    if (finding.has_launch() || Compare(finding, site) != Kinship::kSameSite) continue;
    *finding.mutable_launch() = site.launch();
    ledger_.Touch(*part, Change::kNews);
  }
}

void AssertFolder::AddTorn(const Origin& origin, std::string_view text, bool fatal) {
  if (fatal) sections_.BeforeGpuFailure(origin, true, true);
  Ledger::Stream& stream = ledger_.StreamOf(origin, true);
  Ledger::Part& part = ledger_.PartOf(stream, std::nullopt);
  v1::Observation& observation = part.observation;
  observation.set_torn_lines(SaturatingSum(observation.torn_lines(), 1));
  v1::Sighting seen = ledger_.Sight(origin, "torn");
  ledger_.Touch(part, Change::kGrowth);
  // With no prefix, it may be the rest of any failed writer's line.
  if (!fatal || stream.failed || (stream.prefix.empty() && ledger_.has_failure())) return;

  v1::Evidence& torn = *observation.add_evidence() =
      FromRule(ledger_.grammar(), kTornRow, text).evidence;
  *torn.mutable_before() = ledger_.tally();
  *torn.mutable_seen() = std::move(seen);
  ledger_.NoteFailure(part, ledger_.WhenIs(origin));
  sections_.NoteEnd(origin.WithSpeaker({}), true);
  ledger_.Touch(part, Change::kNews);
}

void AssertFolder::RetractTorn(const Origin& origin, std::uint32_t lines) {
  if (lines == 0) return;
  Ledger::Part& part = ledger_.PartOf(ledger_.StreamOf(origin, true), std::nullopt);
  v1::Observation& observation = part.observation;
  observation.set_torn_lines(observation.torn_lines() - std::min(lines, observation.torn_lines()));
  auto& kept = *observation.mutable_evidence();
  if (observation.torn_lines() == 0)
    kept.erase(std::remove_if(kept.begin(), kept.end(), IsTorn), kept.end());
  ledger_.TakeFingerprint(part.stream->prefix, "torn");
  ledger_.Touch(part, Change::kGrowth);
}

}  // namespace firstfault
