#include "agent/find/job_files.h"

#include <unistd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "agent/follow/open_file.h"
#include "base/text.h"
#include "decoder/lines/clean_line.h"

namespace firstfault {

absl::StatusOr<JobFile> ReadJobFile(const std::string& path) {
  constexpr std::size_t kMostBytes = 64 << 10;
  const absl::StatusOr<std::unique_ptr<OpenFile>> file = OpenFile::Open(path, std::nullopt);
  if (!file.ok()) return file.status();
  if (const uid_t owner = (*file)->stamp().owner; owner != 0 && owner != geteuid()) {
    return absl::PermissionDeniedError("it belongs to neither root nor the agent's user");
  }

  // A hook that writes in place has not filled it yet.
  if ((*file)->stamp().size == 0) return absl::NotFoundError("it is empty");

  JobFile result;
  ScheduledJob job;
  for (const std::string& raw :
       std::vector<std::string>(absl::StrSplit((*file)->Text(0, kMostBytes), '\n'))) {
    const std::string line(Trim(CleanLine(raw)));
    if (line.empty() || line.starts_with('#')) continue;
    const auto [name, value] =
        std::pair<std::string, std::string>(absl::StrSplit(line, absl::MaxSplits('=', 1)));
    std::uint32_t number = 0;
    const bool numeric = name == "restart" || name == "nodes" || name == "uid";
    if (!Contains(line, "=") || (numeric && !absl::SimpleAtoi(value, &number)) ||
        (name == "path" && !value.starts_with('/')) || (name == "uid" && result.owner)) {
      return absl::InvalidArgumentError("cannot use the line: " + line);
    }
    if (name == "job") {
      job.id = value;
    } else if (name == "path") {
      result.paths.push_back(value);
    } else if (name == "restart") {
      job.restart = number;
    } else if (name == "nodes") {
      job.several_hosts = number > 1;
    } else if (name == "uid") {
      result.owner = number;
    } else if (name == "sluid") {
      result.sluid = value;
    } else if (name == "exit-status") {
      result.ended = true;
      if (int code = 0; absl::SimpleAtoi(value, &code)) result.exit_code = code;
    } else if (!value.empty()) {
      job.labels[name] = value;
    }
  }
  if (job.id.empty()) return absl::InvalidArgumentError("it has no line job=ID");
  result.job = std::make_shared<ScheduledJob>(std::move(job));
  return result;
}

}  // namespace firstfault
