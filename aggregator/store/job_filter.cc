#include "aggregator/store/job_filter.h"

#include <fmt/format.h>

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "aggregator/store/agents.h"
#include "aggregator/store/hosts.h"
#include "base/duration.h"
#include "base/printable.h"
#include "base/text.h"
#include "model/concerns.h"
#include "model/host_job.h"
#include "report/thresholds.h"
#include "report/words/titles.h"

namespace firstfault {
namespace {

constexpr absl::Duration kLongestPeriod = absl::Hours(24 * 3650);
constexpr std::size_t kQuotedBytes = 80;
constexpr std::size_t kMostReasons = 100;

absl::Status Refuse(const std::string& value, const std::string& expected) {
  return absl::InvalidArgumentError(
      absl::StrCat("'", Printable(ToField(value), kQuotedBytes), "' is not ", expected));
}

// SQLite's LIKE ignores case, so an exact match is made on digests.
std::string LabelKey(const std::string& label) { return Digest(label).substr(0, 16) + ' '; }

// Turns names such as "hang,signal" into the list "(7,9)".
absl::StatusOr<std::string> EnumList(const std::string& names,
                                     const google::protobuf::EnumDescriptor& type,
                                     const std::string& what) {
  std::vector<int> numbers;
  for (const absl::string_view name : absl::StrSplit(names, ',')) {
    const auto* value = type.FindValueByName(
        absl::AsciiStrToUpper(absl::StrReplaceAll(absl::StripAsciiWhitespace(name), {{"-", "_"}})));
    if (value == nullptr || value->number() == 0) {
      std::string known = type.value(1)->name();
      for (int i = 2; i < type.value_count(); ++i) known += ", " + type.value(i)->name();
      return Refuse(std::string(name), absl::StrCat(what, "; use one of ", known));
    }
    numbers.push_back(value->number());
  }
  return "(" + absl::StrJoin(numbers, ",") + ")";
}

void Require(JobFilter& filter, const std::string& condition, const SqlValues& values = {}) {
  absl::StrAppend(&filter.condition, " AND ", condition);
  filter.values.insert(filter.values.end(), values.begin(), values.end());
}

SqlValue Fitted(const std::string& name) { return FitName(name, kMaxNameBytes); }

absl::StatusOr<absl::Time> ReadMoment(const std::string& text, absl::Time if_empty) {
  if (text.empty()) return if_empty;
  for (const char* format : {absl::RFC3339_full, "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
    absl::Time time;
    if (absl::ParseTime(format, text, &time, nullptr)) return time;
  }
  return Refuse(text, "a time such as 2026-02-26, '2026-02-26 03:00' or 2026-02-26T03:00:00Z");
}

// The first moment of the request's period, and the first after it.
absl::StatusOr<SqlValues> PeriodOf(const v1::ListJobsRequest& request, absl::Time now) {
  const absl::StatusOr<absl::Time> times[] = {StartOfPeriod(request.since(), now),
                                              ReadMoment(request.after(), absl::UnixEpoch()),
                                              ReadMoment(request.before(), absl::InfiniteFuture())};
  for (const absl::StatusOr<absl::Time>& time : times) {
    if (!time.ok()) return time.status();
  }
  return SqlValues{SqlTime(std::max(*times[0], *times[1])), SqlTime(*times[2])};
}

// A condition on `failed_attempts`. Each reason is a name or a title.
absl::StatusOr<JobFilter> MakeCauseFilter(const std::string& kinds, const std::string& reasons) {
  JobFilter filter;
  if (!kinds.empty()) {
    const auto list = EnumList(kinds, *v1::Cause::Kind_descriptor(), "a kind of cause");
    if (!list.ok()) return list.status();
    Require(filter, "kind IN " + *list);
  }
  if (reasons.empty()) return filter;
  const std::vector<std::string> parts = absl::StrSplit(reasons, ',');
  if (parts.size() > kMostReasons)
    return Refuse(reasons, absl::StrCat("a list of at most ", kMostReasons, " reasons"));
  // A site's rule may have a comma in its name.
  SqlValues names = {Fitted(reasons)};
  std::string list = "?";
  for (const std::string& part : parts) {
    names.push_back(Fitted(std::string(Trim(part))));
    names.push_back(Fitted(ReasonWithTitle(Trim(part))));
    list += ", ?, ?";
  }
  Require(filter, "reason IN (" + list + ")", names);
  return filter;
}

// Some row of the job's in `table` meets the condition, and its failure happened in the period.
void RequireFailure(JobFilter& filter, const std::string& table, JobFilter rows,
                    const SqlValues& period) {
  Require(rows, "failed_at >= ? AND failed_at < ?", period);
  Require(filter, fmt::format("j.id IN (SELECT job_id FROM {} WHERE {})", table, rows.condition),
          rows.values);
}

// An assert's place, such as "Indexing.cu:1515", stands for each of its conditions.
void RequireSignature(const std::string& signature, JobFilter& filter) {
  const SqlValues exact = {Fitted(signature), Fitted(SignatureWithTitle(signature))};
  if (Contains(signature, " ")) return Require(filter, "signature IN (?, ?)", exact);
  Require(filter, "(signature IN (?, ?) OR substr(signature, 1, length(?)) = ?)",
          {exact[0], exact[1], Fitted(signature + ": "), Fitted(signature + ": ")});
}

// The period goes by the failures that are asked for, as the review's and the hosts' counts do.
absl::Status RequireFailures(const v1::ListJobsRequest& request, const SqlValues& period,
                             JobFilter& filter) {
  absl::StatusOr<JobFilter> latest = MakeCauseFilter(request.cause(), request.reason());
  absl::StatusOr<JobFilter> any =
      MakeCauseFilter(request.attempt_cause(), request.attempt_reason());
  if (!latest.ok() || !any.ok()) return latest.ok() ? any.status() : latest.status();
  if (!request.signature().empty()) RequireSignature(request.signature(), *any);

  std::vector<std::pair<std::string, JobFilter>> wanted;
  if (!latest->empty()) {
    Require(*latest, "latest = 1");
    wanted.emplace_back("failed_attempts", *latest);
  }
  if (!any->empty() || request.had_failure()) wanted.emplace_back("failed_attempts", *any);
  for (const auto& [host, table] :
       {std::pair(request.host(), FailuresOnHosts()), {request.marked_host(), MarksOnHosts()}}) {
    if (!host.empty()) wanted.emplace_back(table, JobFilter{"host = ?", {Fitted(host)}});
  }
  for (const auto& [table, rows] : wanted) RequireFailure(filter, table, rows, period);
  const bool bounded = !(request.since() + request.after() + request.before()).empty();
  if (bounded && wanted.empty())
    Require(filter, fmt::format("{0} >= ? AND {0} < ?", kTimeOfJob), period);
  return absl::OkStatus();
}

absl::Status RequireOutcome(const std::string& names, JobFilter& filter) {
  if (names.empty()) return absl::OkStatus();
  const auto list = EnumList(names, *v1::Outcome_descriptor(), "an outcome");
  if (list.ok()) Require(filter, "j.outcome IN " + *list);
  return list.status();
}

absl::Status RequireConcern(const std::string& names, JobFilter& filter) {
  if (names.empty()) return absl::OkStatus();
  std::set<std::string> conditions;
  for (const absl::string_view name : absl::StrSplit(names, ',')) {
    const std::optional<std::string> kind =
        ParseConcernKind(std::string(absl::StripAsciiWhitespace(name)));
    if (!kind) {
      return Refuse(std::string(name), fmt::format("a kind of concern; use one of {}",
                                                   fmt::join(kConcernKinds, ", ")));
    }
    conditions.insert("j.concerns LIKE '%(" + *kind + ")%'");
  }
  Require(filter, "(" + absl::StrJoin(conditions, " OR ") + ")");
  return absl::OkStatus();
}

void RequireNames(const v1::ListJobsRequest& request, absl::Time now, JobFilter& filter) {
  if (!request.search().empty()) {
    const std::string literal =
        absl::StrReplaceAll(absl::AsciiStrToLower(FitName(request.search(), kMaxKeyPartBytes)),
                            {{"!", "!!"}, {"%", "!%"}, {"_", "!_"}});
    Require(filter, "j.search LIKE ? ESCAPE '!'", {"%" + literal + "%"});
  }
  if (!request.owner().empty()) Require(filter, "j.owner = ?", {Fitted(request.owner())});
  if (request.no_owner()) Require(filter, "j.owner = ''");
  if (!request.site().empty()) {
    Require(filter, "j.id IN (SELECT job_id FROM job_sites WHERE site = ?)",
            {Fitted(request.site())});
  }
  if (!request.unwatched_on().empty()) {
    SqlPart table = UnwatchedJobs(now - kSilentAfter);
    table.values.push_back(Fitted(request.unwatched_on()));
    Require(filter, "j.id IN (SELECT job_id FROM " + table.text + " WHERE host = ?)", table.values);
  }
  if (request.host().empty()) Require(filter, IsRealJob("j.id"));
}

}  // namespace

absl::StatusOr<absl::Time> StartOfPeriod(const std::string& since, absl::Time now) {
  if (since.empty()) return absl::UnixEpoch();
  const std::optional<absl::Duration> period = ReadDuration(since);
  if (!period || *period == absl::ZeroDuration() || *period > kLongestPeriod) {
    return Refuse(since, "a period such as 90m, 12h or 7d, of ten years at most");
  }
  return now - *period;
}

absl::StatusOr<JobFilter> MakeLabelFilter(
    const google::protobuf::RepeatedPtrField<std::string>& labels) {
  if (std::cmp_greater(labels.size(), kMaxLabels)) {
    return absl::InvalidArgumentError(absl::StrCat("a job has ", kMaxLabels, " labels at most"));
  }
  JobFilter filter;
  for (const std::string& label : labels) {
    const std::size_t equals = label.find('=');
    if (equals == 0 || equals == kNowhere) return Refuse(label, "a label such as user=alice");
    Require(filter, "j.labels LIKE ?", {"%" + LabelKey(label) + "%"});
  }
  return filter;
}

absl::StatusOr<JobFilter> MakeJobFilter(const v1::ListJobsRequest& request, absl::Time now) {
  const absl::StatusOr<SqlValues> period = PeriodOf(request, now);
  if (!period.ok()) return period.status();
  absl::StatusOr<JobFilter> filter = MakeLabelFilter(request.label());
  if (!filter.ok()) return filter;
  absl::Status status = RequireOutcome(request.outcome(), *filter);
  status.Update(RequireFailures(request, *period, *filter));
  status.Update(RequireConcern(request.concern(), *filter));
  if (!status.ok()) return status;
  RequireNames(request, now, *filter);
  return filter;
}

std::string IsRealJob(const std::string& id_column) {
  return absl::StrCat("substr(", id_column, ", 1, ", kHostJobPrefix.size(), ") <> '",
                      std::string(kHostJobPrefix), "'");
}

std::string OwnerOf(const Labels& labels) {
  for (const char* name : {"user", "namespace", "account"}) {
    if (labels.contains(name)) return FitName(labels.at(name), kMaxNameBytes);
  }
  return "";
}

std::string LabelKeys(const Labels& labels) {
  std::set<std::string> keys;
  for (const auto& [name, value] : labels) keys.insert(LabelKey(absl::StrCat(name, "=", value)));
  return absl::StrJoin(keys, "");
}

std::string ConcernKeys(const v1::JobSummary& job) {
  std::string keys;
  for (const v1::Concern& concern : job.concerns())
    absl::StrAppend(&keys, "(", concern.kind(), ")");
  return keys;
}

}  // namespace firstfault
