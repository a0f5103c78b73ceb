#include "aggregator/store/job_filter.h"

#include <fmt/format.h>

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/duration.h"
#include "base/printable.h"
#include "base/text.h"
#include "model/concerns.h"
#include "model/host_job.h"

namespace firstfault {
namespace {

constexpr absl::Duration kLongestPeriod = absl::Hours(24 * 3650);
constexpr std::size_t kQuotedBytes = 80;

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

absl::Status RequireKinds(const v1::ListJobsRequest& request, absl::Time start, JobFilter& filter) {
  if (!request.outcome().empty()) {
    const auto list = EnumList(request.outcome(), *v1::Outcome_descriptor(), "an outcome");
    if (!list.ok()) return list.status();
    Require(filter, "j.outcome IN " + *list);
  }
  for (const auto& [names, attempt] :
       {std::pair(request.cause(), "k.latest = 1 AND "), {request.attempt_cause(), ""}}) {
    if (names.empty()) continue;
    const auto list = EnumList(names, *v1::Cause::Kind_descriptor(), "a kind of cause");
    if (!list.ok()) return list.status();
    Require(filter,
            absl::StrCat("EXISTS (SELECT 1 FROM failed_attempts k WHERE k.job_id = j.id AND ",
                         attempt, "k.failed_at >= ? AND k.kind IN ", *list, ")"),
            {SqlTime(start)});
  }
  return absl::OkStatus();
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

void RequireNames(const v1::ListJobsRequest& request, absl::Time start, JobFilter& filter) {
  const auto fitted = [](const std::string& name) { return FitName(name, kMaxNameBytes); };
  if (!request.search().empty()) {
    const std::string literal =
        absl::StrReplaceAll(absl::AsciiStrToLower(FitName(request.search(), kMaxKeyPartBytes)),
                            {{"!", "!!"}, {"%", "!%"}, {"_", "!_"}});
    Require(filter, "j.search LIKE ? ESCAPE '!'", {"%" + literal + "%"});
  }
  if (!request.owner().empty()) Require(filter, "j.owner = ?", {fitted(request.owner())});
  if (!request.site().empty()) {
    Require(filter, "j.id IN (SELECT job_id FROM job_sites WHERE site = ?)",
            {fitted(request.site())});
  }
  if (!request.signature().empty()) {
    Require(filter,
            "j.id IN (SELECT job_id FROM failed_attempts WHERE signature = ? AND failed_at >= ?)",
            {fitted(request.signature()), SqlTime(start)});
  }
  if (request.host().empty()) return Require(filter, IsRealJob("j.id"));
  Require(filter,
          "j.id IN (SELECT job_id FROM job_hosts WHERE host = ? "
          "UNION SELECT job_id FROM cause_hosts WHERE host = ?)",
          {fitted(request.host()), fitted(request.host())});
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
  const absl::StatusOr<absl::Time> start = StartOfPeriod(request.since(), now);
  if (!start.ok()) return start.status();
  absl::StatusOr<JobFilter> labels = MakeLabelFilter(request.label());
  if (!labels.ok()) return labels;
  JobFilter filter = *std::move(labels);
  if (!request.since().empty()) Require(filter, kJobIsAsRecentAs, {SqlTime(*start)});
  if (absl::Status status = RequireKinds(request, *start, filter); !status.ok()) return status;
  if (absl::Status status = RequireConcern(request.concern(), filter); !status.ok()) return status;
  RequireNames(request, *start, filter);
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
