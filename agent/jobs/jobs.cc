#include "agent/jobs/jobs.h"

#include <algorithm>
#include <filesystem>

#include "agent/find/job_files.h"
#include "agent/follow/open_file.h"

namespace firstfault {
namespace {

v1::LogIdentity JobPartOf(v1::LogIdentity identity) {
  identity.clear_writer();
  identity.mutable_stream()->clear_log();
  identity.mutable_stream()->mutable_run()->clear_generation();
  return identity;
}

}  // namespace

void AddJobFiles(const std::string& folder, const Naming& naming, KnownJobs& jobs) {
  // A job runs while any of its parts does. Files whose names agree up to a dot are of one part.
  std::map<std::pair<std::string, std::string>, bool> ended;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(std::filesystem::canonical(folder, error), error),
       end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().extension() != ".job") continue;
    // The finder reports the files that cannot be used.
    const absl::StatusOr<JobFile> file = ReadJobFile(entry->path());
    if (!file.ok()) continue;
    const v1::LogIdentity identity = JobPartOf(naming.Name({.job = file->job}).identity);
    KnownJob& job = jobs[identity.stream().job_id()];
    job.identity.MergeFrom(identity);
    job.here = true;
    job.launches.insert(file->sluid);
    if (file->ended) {
      job.ended_at = absl::FromUnixNanos(StampOf(entry->path()).value_or(Stamp()).modified_ns);
      if (file->exit_code) job.exit_code = file->exit_code;
    }
    const std::string name = entry->path().filename();
    ended[{identity.stream().job_id(), name.substr(0, name.find('.'))}] |= file->ended;
  }
  for (const auto& [part, has_ended] : ended) {
    if (has_ended) continue;
    KnownJob& job = jobs[part.first];
    job.scheduled = true;
    job.ended_at.reset();
    job.exit_code.reset();
  }
}

void AddLogs(const Watcher& watcher, const std::string& host, KnownJobs& jobs) {
  for (const Watcher::Watched& log : watcher.Logs()) {
    KnownJob& job = jobs[log.identity.stream().job_id()];
    const v1::Writer& writer = log.identity.writer();
    if (!job.scheduled && !job.ended_at && log.last_write >= job.last_write)
      job.identity = JobPartOf(log.identity);
    job.last_write = std::max(job.last_write, log.last_write);
    job.written += static_cast<std::uint64_t>(absl::ToUnixNanos(log.last_write));
    job.launches.insert(log.identity.stream().run().launch());
    for (const std::string& path : log.paths) job.files[path] = writer;
    // Only a log on this host's own disk has its folder's identity in its name.
    const bool own_disk = log.identity.stream().log().find('\n') != std::string::npos;
    job.own_disk &= own_disk;
    job.here |= writer.host().empty() ? own_disk : writer.host() == host;
  }
}

std::string OwnerOfCgroup(std::string_view cgroup) {
  static const Pattern kOwner(
      // /slurm/uid_1000/job_4711/step_0, or /system.slice/slurmstepd.scope/job_4711/step_0
      R"(slurm\S*/job_(?P<slurm>\d+)|)"
      // Since Slurm 26.05: /system.slice/slurmstepd.scope/s8G5M22WGXB100/step_0
      R"(slurmstepd\.scope/(?P<sluid>s[0-9A-Z]{13})\b|)"
      // /kubepods/burstable/pod0c5e1f6a-…/…, or kubepods-burstable-pod0c5e1f6a_….slice
      R"(kubepods\S*pod(?P<pod>[0-9a-f_-]{36})|)"
      // /docker/ID, or /system.slice/docker-ID.scope
      R"(docker[/-](?P<container>[0-9a-f]{12}))");
  const auto match = kOwner.Find(cgroup);
  for (const char* group : {"slurm", "sluid", "pod", "container"}) {
    if (!match || !match->Text(group)) continue;
    std::string owner(*match->Text(group));
    std::ranges::replace(owner, '_', '-');
    return owner;
  }
  return "";
}

bool IsOwner(const KnownJob& job, const std::string& owner) {
  const auto slurm_id = job.identity.labels().find("slurm_job_id");
  const bool in_array = slurm_id != job.identity.labels().end();
  return !owner.empty() &&
         (job.launches.contains(owner) ||
          owner == (in_array ? slurm_id->second : job.identity.stream().job_id()));
}

}  // namespace firstfault
