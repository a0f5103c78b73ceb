#include "agent/jobs/ask_for_stacks.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "base/process.h"

namespace firstfault {
namespace {

// As python/native/stacks.cc names it.
constexpr char kProbeThread[] = "firstfault-py";

// A node may not have this program, so the shell does AskForStack's work.
constexpr char kAskOnANode[] = R"(
  scontrol listpids "$1" "$SLURMD_NODENAME" | while read -r pid _; do
    for thread in /proc/"$pid"/task/*; do
      read -r name <"$thread/comm" && [ "$name" = "$2" ] && kill -s URG "${thread##*/}"
    done
  done
  exit 0)";

// srun would take its other variables as the wish for as many tasks, CPUs and GPUs as the job has.
std::vector<char*> VariablesWithoutTheJobsShape() {
  std::vector<char*> kept;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    const bool slurms = text.starts_with("SLURM_") || text.starts_with("SRUN_");
    if (!slurms || text.starts_with("SLURM_CONF")) kept.push_back(*variable);
  }
  kept.push_back(nullptr);
  return kept;
}

// It takes none of the job's input, and adds nothing to its output.
void StartUnheard(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  // The caller may be holding back every signal.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t pid = 0;
  posix_spawnp(&pid, words[0], &actions, &attributes, words.data(),
               VariablesWithoutTheJobsShape().data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
}

// Each part of a heterogeneous job has a number and nodes of its own. False if there is none such.
bool AskInPartOfSlurmJob(std::optional<int> part) {
  const std::string suffix = part ? fmt::format("_HET_GROUP_{}", *part) : "";
  const std::string job = Environment(("SLURM_JOB_ID" + suffix).c_str());
  const std::string nodes = Environment(("SLURM_JOB_NUM_NODES" + suffix).c_str());
  if (job.empty() || nodes.empty()) return false;
  std::vector<std::string> command = {"srun", "--jobid=" + Environment("SLURM_JOB_ID")};
  if (part) command.push_back(fmt::format("--het-group={}", *part));
  command.insert(command.end(),
                 {"--nodes=" + nodes, "--ntasks=" + nodes, "--job-name=firstfault-stacks",
                  "--overlap", "--mem=0", "--gres=none", "--immediate=30", "--mpi=none",
                  "--chdir=/", "/bin/sh", "-c", kAskOnANode, "sh", job, kProbeThread});
  StartUnheard(std::move(command));
  return true;
}

}  // namespace

std::optional<pid_t> ProbeThreadOf(pid_t pid) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/{}/task", pid), error), end;
       !error && entry != end; entry.increment(error)) {
    std::string name;
    std::getline(std::ifstream(entry->path() / "comm"), name);
    pid_t thread = 0;
    if (name == kProbeThread && absl::SimpleAtoi(entry->path().filename().string(), &thread))
      return thread;
  }
  return std::nullopt;
}

bool AskForStack(pid_t pid) {
  const std::optional<pid_t> thread = ProbeThreadOf(pid);
  return thread && tgkill(pid, *thread, SIGURG) == 0;
}

void AskForStacksOnSlurmNodes() {
  if (!AskInPartOfSlurmJob(0)) AskInPartOfSlurmJob(std::nullopt);
  for (int part = 1; AskInPartOfSlurmJob(part);) ++part;
}

}  // namespace firstfault
