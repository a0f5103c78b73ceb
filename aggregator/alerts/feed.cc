#include "aggregator/alerts/feed.h"

#include <fmt/core.h>

#include "absl/strings/ascii.h"
#include "aggregator/sql/session.h"
#include "aggregator/store/schema.h"
#include "report/words/wording.h"

namespace firstfault {
namespace {

// Also how long a stop can take.
constexpr absl::Duration kPollEvery = absl::Milliseconds(250);

std::string PercentEncoded(const std::string& text) {
  std::string encoded;
  for (const unsigned char byte : text) {
    const bool plain = absl::ascii_isalnum(byte) || byte == '-' || byte == '_' || byte == '.';
    encoded += plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

// These list what stays, so that a field added later is left out.
template <class Evidence>
Evidence IdentityOnly(const Evidence& from) {
  Evidence kept;
  if (from.has_rank()) kept.set_rank(from.rank());
  if (from.has_local_rank()) kept.set_local_rank(from.local_rank());
  if (from.has_host()) kept.set_host(from.host());
  if (from.has_process()) kept.set_process(from.process());
  return kept;
}

v1::Finding Redacted(const v1::Finding& from) {
  v1::Finding kept = IdentityOnly(from);
  if (from.has_file()) kept.set_file(from.file());
  if (from.has_line()) kept.set_line(from.line());
  if (from.has_threads()) kept.set_threads(from.threads());
  kept.set_lines(from.lines());
  kept.set_dialect(from.dialect());
  if (from.has_meaning()) kept.set_meaning(from.meaning());
  if (from.has_advice()) kept.set_advice(from.advice());
  return kept;
}

v1::HostError Redacted(const v1::HostError& from) {
  v1::HostError kept = IdentityOnly(from);
  kept.set_kind(from.kind());
  kept.set_text(v1::ErrorKind_Name(from.kind()));
  return kept;
}

v1::Cause Redacted(const v1::Cause& from) {
  v1::Cause kept;
  kept.set_kind(from.kind());
  *kept.mutable_ranks() = from.ranks();
  *kept.mutable_hosts() = from.hosts();
  kept.set_action(from.action());
  kept.set_attempt(from.attempt());
  kept.set_confirmed(from.confirmed());
  const std::vector<std::uint32_t> ranks(from.ranks().begin(), from.ranks().end());
  kept.set_summary(v1::Cause::Kind_Name(from.kind()) +
                   (ranks.empty() ? "" : " on rank " + RankRanges(ranks)));
  return kept;
}

v1::Concern Redacted(const v1::Concern& from) {
  v1::Concern kept;
  kept.set_kind(from.kind());
  if (from.has_step()) kept.set_step(from.step());
  *kept.mutable_ranks() = from.ranks();
  kept.set_attempt(from.attempt());
  kept.set_summary(from.kind() + (from.has_step() ? " since step " + Grouped(from.step()) : ""));
  return kept;
}

}  // namespace

void AlertStyle::Apply(v1::Alert& alert) const {
  alert.set_url(public_url + "/jobs/" + PercentEncoded(alert.job_id()));
  if (alert.has_action() && alert.has_attempt()) {
    *alert.mutable_url() += fmt::format("?attempt={}", alert.attempt());
  }
  if (alert.has_cause()) alert.mutable_cause()->set_attempt(alert.attempt());
  if (alert.has_concern()) alert.mutable_concern()->set_attempt(alert.attempt());
  if (!redact) return;
  if (alert.has_concern()) *alert.mutable_concern() = Redacted(alert.concern());
  if (alert.has_cause()) *alert.mutable_cause() = Redacted(alert.cause());
  if (alert.has_finding()) *alert.mutable_finding() = Redacted(alert.finding());
  if (alert.has_error()) *alert.mutable_error() = Redacted(alert.error());
}

AlertFeed::AlertFeed(const Database& database, AlertStyle style)
    : style_(std::move(style)), thread_([this, database](const std::stop_token& stop) {
        FollowOtherAggregators(database, stop);
      }) {}

AlertPage AlertFeed::Read(Sql& sql, const AlertRange& range) {
  AlertPage page = ReadAlerts(sql, range);
  attempts_.Number(sql, page.alerts);
  for (StoredAlert& stored : page.alerts) style_.Apply(stored.alert);
  return page;
}

void AlertFeed::FollowOtherAggregators(const Database& database, const std::stop_token& stop) {
  Session session(database);
  std::int64_t known = 0;
  while (!stop.stop_requested()) {
    const absl::Status status = session.Run([&](Sql& sql) {
      sql.AwaitNotice(kPollEvery);
      const std::int64_t latest = ReadCounters(sql).last_alert;
      if (std::exchange(known, latest) != latest) bell_.Ring();
    });
    if (!status.ok()) Pause(kPollEvery, stop);  // The committer reports it.
    attempts_.ForgetIdleJobs();
  }
}

}  // namespace firstfault
