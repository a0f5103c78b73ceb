#include "aggregator/store/hosts.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "aggregator/store/bounds.h"
#include "aggregator/store/clearing.h"
#include "aggregator/store/dating.h"
#include "aggregator/store/encoding.h"
#include "aggregator/store/job_filter.h"
#include "base/text.h"
#include "model/host_job.h"
#include "model/values.h"
#include "report/words/wording.h"

namespace firstfault {
namespace {

constexpr std::size_t kJobsThatMark = 3;
constexpr std::size_t kMarksShown = 10;
constexpr std::size_t kMarkSummaryBytes = 300;
constexpr absl::Duration kHistoryReach = absl::Hours(7 * 24);

// The driver's own word that the program was at fault: Xid 13, 31 and 43.
bool DriverBlamesProgram(const v1::Cause& cause) {
  return cause.kind() == v1::Cause::GPU_FAULT &&
         std::ranges::any_of(cause.evidence(), [](const v1::Cause::Line& line) {
           return absl::StrContains(line.text(), "NVRM: Xid");
         });
}

bool MayFollowHost(const v1::Cause& cause) {
  if (cause.kind() == v1::Cause::GPU_FAULT) return !DriverBlamesProgram(cause);
  // An interrupt is a person's doing, and mismatched collectives are the program's.
  return (cause.kind() == v1::Cause::SIGNAL || cause.kind() == v1::Cause::HANG) &&
         cause.action() != v1::Cause::NONE && cause.action() != v1::Cause::FIX;
}

// "node7" for "node7.example.org". An address stays whole.
std::string WithoutDomain(const std::string& host) {
  const std::string name = absl::AsciiStrToLower(FitName(host, kMaxNameBytes));
  return name.empty() || absl::ascii_isdigit(name[0]) ? name : name.substr(0, name.find('.'));
}

bool FeltBrokenGpu(const v1::Observation& observation) {
  return std::ranges::any_of(observation.evidence(), [](const v1::Evidence& it) {
    return !it.has_gpu() &&
           (it.kind() == v1::Cause::GPU_HARDWARE || it.role() == v1::Evidence::VICTIM ||
            std::ranges::count(it.explained_by(), v1::Cause::GPU_HARDWARE) > 0);
  });
}

// Jobs that give the same text count as one against a host. One owner who meets one failure again
// and again may only be running the same bug, and jobs with no owner may all be one person's.
std::string WitnessOf(const std::string& owner, const std::string& signature) {
  return owner + '\0' + signature;
}

// By job: when it failed on the host, and WitnessOf that failure, in the order of its attempts.
using Witnesses = std::map<std::string, std::vector<std::pair<absl::Time, std::string>>>;

Witnesses ReadOtherWitnesses(Sql& sql, const std::string& host, const std::string& job_id) {
  Witnesses others;
  sql.Select(
      "SELECT a.job_id, h.failed_at, a.owner, a.signature FROM cause_hosts h "
      "JOIN failed_attempts a USING (job_id, attempt) "
      "WHERE h.host = ? AND h.blame > 0 AND h.blame < 2 AND h.job_id <> ? ORDER BY a.attempt",
      {host, job_id}, [&](const SqlRow& row) {
        others[row.Text(0)].emplace_back(row.Time(1), WitnessOf(row.Text(2), row.Text(3)));
      });
  return others;
}

std::size_t CountWitnesses(Sql& sql, const v1::JobReport& report, const v1::Cause& cause,
                           const std::string& host, const Witnesses& others, absl::Time now) {
  const std::string& job_id = report.job_id();
  absl::Time failed_at = now;
  sql.Select("SELECT failed_at FROM failed_attempts WHERE job_id = ? AND attempt = ?",
             {job_id, cause.attempt()}, [&](const SqlRow& row) { failed_at = row.Time(0); });
  failed_at = WhenItHappened(cause.seen(), now).value_or(failed_at);

  const absl::Time since =
      std::max(failed_at - kHistoryReach, LastClearedBefore(sql, host, failed_at));
  // Stored times are no finer.
  failed_at = absl::FromUnixMicros(absl::ToUnixMicros(failed_at));
  std::set<std::string> witnesses = {
      WitnessOf(OwnerOf(report.labels()), FitName(cause.signature(), kMaxNameBytes))};
  for (const auto& other : others) {
    const auto earlier = std::ranges::find_if(other.second, [&](const auto& it) {
      return it.first > since && std::tie(it.first, other.first) < std::tie(failed_at, job_id);
    });
    if (earlier != other.second.end()) witnesses.insert(earlier->second);
  }
  return witnesses.size();
}

// What counts against one host.
struct Charges {
  std::set<std::string> certain;
  std::set<std::string> possible;
  // When the jobs in `possible` failed, the latest first, and WitnessOf each.
  std::vector<std::pair<absl::Time, std::string>> faults;
  // The latest of each job.
  std::vector<v1::HostMark> marks;

  // On a large cluster, chance alone gives most hosts three faults in time.
  bool Suspect() const {
    // Going back in time: the witnesses within a week, and when each was last met.
    std::map<std::string, absl::Time> near;
    for (const auto& fault : faults) {
      near[fault.second] = fault.first;
      std::erase_if(near, [&](const auto& it) { return it.second - fault.first > kHistoryReach; });
      if (near.size() == kJobsThatMark) return true;
    }
    return !certain.empty();
  }

  std::string Reason() const {
    if (certain.empty()) {
      return fmt::format("the GPU faults, signals or hangs of {} were on this host alone",
                         Count(possible.size(), "job"));
    }
    const std::size_t jobs = std::ranges::count_if(certain, std::not_fn(IsHostJob));
    std::string reason = jobs == 0 ? "a GPU hardware fault, with no job running"
                                   : "a GPU hardware fault in " + Count(jobs, "job");
    if (!possible.empty())
      reason += ", and a GPU fault, signal or hang in " + Count(possible.size(), "other job");
    return reason;
  }
};

}  // namespace

bool NamesHost(const std::string& name) {
  const std::string lower = absl::AsciiStrToLower(name);
  return !lower.empty() && lower != "localhost" && !lower.starts_with("localhost.") &&
         !lower.starts_with("127.") && lower != "::1";
}

std::set<std::string> HostsOf(const std::string& job_id, const v1::Cause& cause) {
  std::set<std::string> hosts;
  const auto add = [&](const std::string& name) {
    if (NamesHost(name)) hosts.insert(FitName(name, kMaxNameBytes));
  };
  for (const std::string& name : cause.hosts()) add(name);
  if (cause.hosts().empty() && IsHostJob(job_id)) add(job_id.substr(kHostJobPrefix.size()));
  return hosts;
}

bool HoldOnlyKernelLines(std::span<const v1::Observation> observations) {
  return std::ranges::all_of(observations, [](const v1::Observation& it) {
    return it.work().stretches().empty() &&
           std::ranges::all_of(it.evidence(), &v1::Evidence::has_gpu);
  });
}

HostsOfJob::HostsOfJob(std::span<const v1::Observation> observations) {
  std::set<std::string> in_kernel_lines;
  for (const v1::Observation& observation : observations) {
    for (const std::string& reader : observation.readers()) names_.insert(WithoutDomain(reader));
    // A host that is not in the lines' own prefix comes from the log's path, or from an agent.
    const std::string& writer = observation.writer().host();
    if (!absl::StrContains(observation.stream().prefix(), writer))
      names_.insert(WithoutDomain(writer));
    for (const v1::Evidence& evidence : observation.evidence()) {
      if (evidence.role() == v1::Evidence::EXIT) {
        // A launcher says where the job's processes ended.
        names_.insert(WithoutDomain(evidence.has_host() ? evidence.host() : writer));
      } else if (evidence.has_gpu() && evidence.has_host()) {
        in_kernel_lines.insert(WithoutDomain(evidence.host()));
      }
    }
  }
  // The lines of several hosts come from a search. Those of one count if they are all that the logs
  // hold, as in a copy of its kernel's log, or if the job felt the fault too.
  if (in_kernel_lines.size() == 1 &&
      (HoldOnlyKernelLines(observations) || std::ranges::any_of(observations, FeltBrokenGpu))) {
    names_.merge(in_kernel_lines);
  }
}

bool HostsOfJob::Contains(const std::string& host) const {
  return names_.contains(WithoutDomain(host));
}

bool IsBrokenHardware(const v1::Cause& cause) {
  return cause.kind() == v1::Cause::GPU_HARDWARE && cause.action() == v1::Cause::RETRY_ELSEWHERE;
}

std::map<std::uint32_t, Blame> BlameByAttempt(const v1::JobReport& report) {
  const auto failure = [](const v1::Cause& it) { return std::pair(it.kind(), it.signature()); };
  // A failure that comes on other hosts too follows the job.
  std::map<std::pair<v1::Cause::Kind, std::string>, std::set<std::string>> hosts_by_failure;
  for (const v1::Attempt& attempt : report.attempts()) {
    const v1::Cause& cause = attempt.cause();
    hosts_by_failure[failure(cause)].insert(cause.hosts().begin(), cause.hosts().end());
  }
  std::map<std::uint32_t, Blame> blames;
  for (const v1::Attempt& attempt : report.attempts()) {
    const v1::Cause& cause = attempt.cause();
    const bool possible = !IsHostJob(report.job_id()) && MayFollowHost(cause) &&
                          cause.hosts_size() == 1 && NamesHost(cause.hosts(0)) &&
                          hosts_by_failure[failure(cause)].size() == 1;
    blames[attempt.attempt()] = IsBrokenHardware(cause) ? Blame::kCertain
                                : possible              ? Blame::kPossible
                                                        : Blame::kNone;
  }
  return blames;
}

void ApplyHostHistory(Sql& sql, absl::Time now, v1::JobReport& report) {
  const std::map<std::uint32_t, Blame> blames = BlameByAttempt(report);
  // A crash loop has thousands of attempts on one host.
  std::map<std::string, Witnesses> others_by_host;
  for (v1::Attempt& attempt : *report.mutable_attempts()) {
    if (blames.at(attempt.attempt()) != Blame::kPossible) continue;
    const std::string host = *HostsOf(report.job_id(), attempt.cause()).begin();
    const auto [known, added] = others_by_host.try_emplace(host);
    Witnesses& others = known->second;
    if (added) others = ReadOtherWitnesses(sql, host, report.job_id());
    if (others.size() + 1 < kJobsThatMark) continue;
    const std::size_t jobs = CountWitnesses(sql, report, attempt.cause(), host, others, now);
    if (jobs < kJobsThatMark) continue;
    v1::Cause& cause = *attempt.mutable_cause();
    cause.set_action(v1::Cause::RETRY_ELSEWHERE);
    cause.set_because("other jobs fail on that host too");
    cause.set_next_step(fmt::format(
        "retry without {}: within a week, the GPU faults, signals or hangs of {} were on that host "
        "alone",
        cause.hosts(0), Count(jobs, "job")));
    if (attempt.attempt() != report.attempt()) continue;
    *report.mutable_cause() = cause;
    report.set_next_step(cause.next_step());
  }
}

std::vector<v1::HostSummary> ListSuspects(Sql& sql, absl::Time since) {
  std::map<std::string, Charges> by_host;
  sql.Select(
      "SELECT host, blame, job_id, h.failed_at, attempt, a.owner, a.signature FROM cause_hosts h "
      "JOIN failed_attempts a USING (job_id, attempt) WHERE blame > 0 AND h.failed_at >= ? AND " +
          std::string(kNotCleared) + " ORDER BY blame DESC, h.failed_at DESC, job_id, attempt DESC",
      {SqlTime(since)}, [&](const SqlRow& row) {
        Charges& charges = by_host[row.Text(0)];
        const std::string job_id = row.Text(2);
        const bool certain = static_cast<Blame>(row.Int(1)) == Blame::kCertain;
        if (charges.certain.contains(job_id)) return;
        if (!(certain ? charges.certain : charges.possible).insert(job_id).second) return;
        if (!certain) charges.faults.emplace_back(row.Time(3), WitnessOf(row.Text(5), row.Text(6)));
        if (charges.marks.size() == kMarksShown) return;
        v1::HostMark& mark = charges.marks.emplace_back();
        mark.set_job_id(job_id);
        mark.set_attempt(row.Int(4));
        *mark.mutable_failed_at() = ToTimestamp(row.Time(3));
      });

  std::vector<v1::HostSummary> suspects;
  for (const auto& [name, charges] : by_host) {
    if (!charges.Suspect()) continue;
    v1::HostSummary& host = suspects.emplace_back();
    host.set_host(name);
    host.set_suspect(true);
    host.set_reason(charges.Reason());
    host.mutable_marks()->Assign(charges.marks.begin(), charges.marks.end());
  }
  return suspects;
}

void DescribeMarks(Sql& sql, google::protobuf::RepeatedPtrField<v1::HostSummary>& hosts) {
  std::multimap<std::pair<std::string, std::int64_t>, v1::HostMark*> marks;
  std::set<std::string> jobs;
  for (v1::HostSummary& host : hosts) {
    for (v1::HostMark& mark : *host.mutable_marks()) {
      marks.insert({{mark.job_id(), mark.attempt()}, &mark});
      jobs.insert(mark.job_id());
    }
  }
  const SqlValues ids(jobs.begin(), jobs.end());
  sql.SelectIn("SELECT job_id, attempt, data FROM failed_attempts WHERE job_id", ids,
               [&](const SqlRow& row) {
                 const auto [first, last] = marks.equal_range({row.Text(0), row.Int(1)});
                 v1::Cause cause;
                 if (first == last || !Decode(row.Bytes(2), cause)) return;
                 for (auto each = first; each != last; ++each) {
                   each->second->set_kind(cause.kind());
                   each->second->set_summary(ToField(cause.summary(), kMarkSummaryBytes));
                 }
               });
}

std::string FailuresOnHosts() {
  // A GPU failure that was no attempt's cause has no time of its own.
  return fmt::format(R"((
    SELECT host, job_id, failed_at, 1 AS caused FROM cause_hosts
    UNION ALL SELECT host, job_id, {}, 0 FROM job_hosts h JOIN jobs j ON j.id = h.job_id
    WHERE NOT EXISTS (SELECT 1 FROM cause_hosts c WHERE c.host = h.host AND c.job_id = h.job_id)
    ) failures)",
                     kTimeOfJob);
}

std::string MarksOnHosts() {
  return fmt::format("(SELECT * FROM cause_hosts h WHERE blame > 0 AND {}) marks", kNotCleared);
}

std::vector<v1::HostSummary> ListFailedHosts(Sql& sql, absl::Time since) {
  // A job that failed on many hosts says nothing about any one of them.
  static constexpr char kGpuFailures[] = R"(
    SELECT host, count(*), count(CASE WHEN hosts = 1 THEN 1 END),
      count(DISTINCT CASE WHEN hosts = 1 THEN site END)
    FROM job_hosts JOIN (SELECT job_id, count(*) AS hosts FROM job_hosts GROUP BY job_id) spread
      USING (job_id) JOIN jobs j ON j.id = job_id
    WHERE {} >= ? GROUP BY host)";
  std::map<std::string, v1::HostSummary> by_name;
  sql.Select(fmt::format(kGpuFailures, kTimeOfJob), {SqlTime(since)}, [&](const SqlRow& row) {
    v1::HostSummary& host = by_name[row.Text(0)];
    host.set_failed_jobs(row.Int(1));
    host.set_lone_failed_jobs(row.Int(2));
    host.set_lone_failure_sites(row.Int(3));
  });
  static constexpr char kAllFailures[] = R"(
    SELECT host, count(*), count(CASE WHEN caused = 1 AND {} THEN 1 END)
    FROM (SELECT host, job_id, max(caused) AS caused FROM {} WHERE failed_at >= ?
          GROUP BY host, job_id) pairs
    GROUP BY host)";
  sql.Select(fmt::format(kAllFailures, IsRealJob("job_id"), FailuresOnHosts()), {SqlTime(since)},
             [&](const SqlRow& row) {
               v1::HostSummary& host = by_name[row.Text(0)];
               host.set_jobs(row.Int(1));
               host.set_caused_jobs(row.Int(2));
             });

  std::vector<v1::HostSummary> hosts;
  for (auto& [name, host] : by_name) {
    host.set_host(name);
    if (NamesHost(name)) hosts.push_back(std::move(host));
  }
  return hosts;
}

}  // namespace firstfault
