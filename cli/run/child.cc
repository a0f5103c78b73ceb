#include "cli/run/child.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "agent/jobs/ask_for_stacks.h"
#include "agent/jobs/processes.h"
#include "base/process.h"

namespace firstfault {

Child::Child() {
  sigfillset(&handled_);
  // With these blocked, we could take over the terminal from the background. A crash of our own
  // ends us whatever is blocked.
  for (const int signal : {SIGTTIN, SIGTTOU}) sigdelset(&handled_, signal);
  pthread_sigmask(SIG_BLOCK, &handled_, &original_mask_);
  // If our parent ignored it, the job's status would be thrown away.
  std::signal(SIGCHLD, SIG_DFL);
}

absl::Status Child::Start(const std::vector<std::string>& command, int out, int err) {
  // Workers whose launcher has died stay below us, where SignalAll finds them.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &original_mask_);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error =
      posix_spawnp(&pid_, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) {
    // Any earlier, and it would take the job to have got a signal that came before the job did.
    router_.emplace(handled_, command);
    return absl::OkStatus();
  }
  return {error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kPermissionDenied,
          "cannot run " + command[0] + ": " + std::strerror(error)};
}

int Child::Wait(const std::function<void(int)>& heard) {
  bool asked_to_stop = false;
  while (true) {
    const signalfd_siginfo info = router_->Next(pid_);
    const int signal = static_cast<int>(info.ssi_signo);
    heard(signal);
    // The job may have read its window's size before `heard` copied the new one.
    if (signal == SIGWINCH && info.ssi_code == SI_KERNEL) kill(pid_, signal);
    if (signal == SIGTSTP || signal == SIGCONT) asked_to_stop = signal == SIGTSTP;
    if (const std::optional<int> status = Reap()) return *status;
    // Whoever stops the job alone will wake it alone, so then we must stay awake.
    if (asked_to_stop && job_stopped_) {
      asked_to_stop = false;
      StopWithJob();
    }
  }
}

std::optional<int> Child::Reap() {
  int status = 0;
  for (pid_t changed = 0; (changed = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
    if (changed != pid_) continue;
    job_stopped_ = WIFSTOPPED(status);
    if (WIFEXITED(status) || WIFSIGNALED(status)) return status;
  }
  return std::nullopt;
}

// The shell that waits for us must see us stop when the job does.
void Child::StopWithJob() const {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTSTP);
  // It stays pending for now, so a SIGCONT from here on cancels it.
  raise(SIGTSTP);
  siginfo_t woken{};
  waitid(P_PID, pid_, &woken, WCONTINUED | WEXITED | WNOHANG | WNOWAIT);
  if (woken.si_pid != 0) {
    const timespec no_wait{};
    sigtimedwait(&stop, nullptr, &no_wait);
    return;
  }
  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
}

void Child::SignalAll(int signal) {
  for (const pid_t pid : Processes().Below({getpid()})) kill(pid, signal);
}

void Child::AskForStacks() {
  const Processes processes;
  bool under_srun = false;
  for (const pid_t pid : processes.Below({getpid()})) {
    AskForStack(pid);
    under_srun |= processes.all().at(pid).name == "srun";
  }
  // srun's tasks are not below us. Slurm can only signal whole processes, so a step goes to them.
  if (under_srun) AskForStacksOnSlurmNodes();
}

void Child::ExitLike(int wait_status) {
  if (WIFEXITED(wait_status)) _exit(WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  // The job's core dump is the one worth having.
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  raise(signal);
  _exit(128 + signal);
}

}  // namespace firstfault
