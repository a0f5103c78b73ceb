// Prints the main thread's Python stack, when asked or at a deadline.
//
// A request is a SIGURG that is sent to the thread named firstfault-py, and not to the process. So
// the job gets no handler and keeps its signal mask, and none of its threads is interrupted.
//
// Stacks are safe to read only while no Python code runs. So a second thread, which visits Python,
// is asked to dump them under the GIL. If it cannot get the GIL, whoever holds it is stuck in C,
// and the first thread dumps them itself.

#include <fcntl.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <string>

#include "python/native/exports.h"
#include "python/native/interpreter.h"
#include "python/native/quiet_thread.h"
#include "python/native/stack_dump.h"
#include "python/native/stack_line.h"

namespace firstfault::probe {
namespace {

using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

constexpr milliseconds kPatienceWithTheGil{1000};
constexpr milliseconds kLongestForkHooks{1000};
constexpr milliseconds kBetweenVisits{250};
constexpr std::chrono::hours kLongestSleep{1};
constexpr Clock::time_point kNever = Clock::time_point::max();

void Answer();
void WakeAnswerer();
void VisitPython();
void WakeVisitor();

struct Stacks {
  StackStyle style;
  StackDump dump;
  void (*visit)() = nullptr;
  // agent/jobs/ask_for_stacks.cc looks for this name.
  QuietThread answerer{"firstfault-py", Answer, WakeAnswerer};
  QuietThread visitor{"firstfault-gil", VisitPython, WakeVisitor};
  // A forked child has this state, but not the threads.
  pid_t owner = 0;
  bool exiting = false;
  Clock::time_point forked_at;
  sem_t due = {};
  sem_t dumped = {};
  std::atomic<bool> dump_wanted = false;
  std::atomic<Clock::time_point> deadline = kNever;
};

// Never destroyed: the thread still answers while the process exits.
Stacks& stacks = *new Stacks;

timespec AsTimespec(std::chrono::nanoseconds time) {
  return {time.count() / 1'000'000'000, time.count() % 1'000'000'000};
}

bool Wait(sem_t& semaphore, Clock::duration longest) {
  // sem_clockwait needs glibc 2.30.
  const timespec until = AsTimespec(std::chrono::system_clock::now().time_since_epoch() + longest);
  while (sem_timedwait(&semaphore, &until) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

// Dumps on the calling thread, unless another thread got there first.
void DumpIfWanted() {
  if (!stacks.dump_wanted.exchange(false)) return;
  stacks.dump.Write();
  sem_post(&stacks.dumped);
}

void PrintStack() {
  if (!stacks.dump.Clear()) return;
  stacks.dump_wanted = true;
  WakeVisitor();
  while (!Wait(stacks.dumped, kPatienceWithTheGil)) DumpIfWanted();
  const std::string line = StackLine(stacks.dump.Read(), stacks.style);
  // One write, so that ranks which share a console never tear it.
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

bool MainThreadBlocks(int signal) {
  std::array<char, 16384> status = {};
  const int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  [[maybe_unused]] const ssize_t size = read(file, status.data(), status.size() - 1);
  close(file);
  // "SigBlk:\t0000000000400000". The last digit has the first four signals.
  constexpr std::string_view kLabel = "SigBlk:\t";
  const char* line = std::strstr(status.data(), kLabel.data());
  if (line == nullptr) return false;
  const char digit = line[kLabel.size() + 15 - ((signal - 1) / 4)];
  const int bits = digit <= '9' ? digit - '0' : digit - 'a' + 10;
  return ((bits >> ((signal - 1) % 4)) & 1) != 0;
}

bool WaitForRequest(Clock::duration longest) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGURG);
  siginfo_t info = {};
  const timespec timeout = AsTimespec(std::max(longest, Clock::duration::zero()));
  // glibc's sigtimedwait does not tell tgkill from kill.
  if (syscall(SYS_rt_sigtimedwait, &only, &info, &timeout, _NSIG / 8) < 0) return false;
  if (info.si_code == SI_TKILL) return info.si_pid != getpid();
  // kill(1) can name this thread. But the kernel also brings here a SIGURG for the whole process
  // that the main thread blocks, and that one is the job's.
  if (!MainThreadBlocks(SIGURG)) return true;
  syscall(SYS_tgkill, getpid(), getpid(), SIGURG);
  return false;
}

void Answer() {
  const Clock::duration left = stacks.deadline.load() - Clock::now();
  if (WaitForRequest(std::min<Clock::duration>(left, kLongestSleep))) PrintStack();
  Clock::time_point deadline = stacks.deadline;
  if (deadline <= Clock::now() && stacks.deadline.compare_exchange_strong(deadline, kNever)) {
    PrintStack();
  }
}

void WakeAnswerer() { stacks.answerer.Signal(SIGURG); }

void VisitPython() {
  Wait(stacks.due, kBetweenVisits);
  if (Py_IsInitialized() != 0) stacks.visit();
}

void WakeVisitor() { sem_post(&stacks.due); }

int StartThreads() {
  const int error = stacks.exiting ? 0 : stacks.visitor.Start();
  return error != 0 ? error : stacks.answerer.Start();
}

int StartInThisProcess(unsigned long main_thread) {
  stacks.owner = getpid();
  stacks.style.main_thread = main_thread;
  stacks.dump_wanted = false;
  stacks.deadline = kNever;
  for (sem_t* semaphore : {&stacks.due, &stacks.dumped}) sem_init(semaphore, 0, 0);
  for (QuietThread* thread : {&stacks.answerer, &stacks.visitor}) thread->Forget();
  return StartThreads();
}

// A fork on any other thread shows that the job has several of its own.
bool OnOwnersMainThread() { return syscall(SYS_gettid) == stacks.owner; }

// Some versions of Python count the threads after the fork's hooks, so this waits them out.
int ResumeBackIn(void* forking_frame) {
  if (!OnOwnersMainThread()) return 0;
  const bool in_a_hook =
      PyEval_GetFrame() != forking_frame && Clock::now() < stacks.forked_at + kLongestForkHooks;
  if (!in_a_hook || Py_AddPendingCall(ResumeBackIn, forking_frame) != 0) StartThreads();
  return 0;
}

}  // namespace
}  // namespace firstfault::probe

namespace probe = firstfault::probe;

int firstfault_open_stacks(int dump_signal) { return probe::stacks.dump.Open(dump_signal); }

int firstfault_start_stacks(void (*visit)(), unsigned long main_thread, const char* torch_folder,
                            const char* probe_folder, const char* standard_folder,
                            int hide_context) {
  probe::stacks.dump.TakeHandler();
  probe::stacks.visit = visit;
  probe::stacks.style = {0, torch_folder, probe_folder, standard_folder, hide_context != 0};
  return probe::StartInThisProcess(main_thread);
}

int firstfault_start_stacks_in_child(unsigned long main_thread) {
  const int error = probe::stacks.dump.Reopen();
  return error != 0 ? error : probe::StartInThisProcess(main_thread);
}

void firstfault_pause_stacks() {
  if (!probe::OnOwnersMainThread()) return;
  // In this order, since the first may be waiting for the second.
  probe::stacks.answerer.Stop();
  probe::stacks.visitor.Stop();
}

void firstfault_resume_stacks() {
  if (!probe::OnOwnersMainThread()) return;
  probe::stacks.forked_at = probe::Clock::now();
  if (Py_AddPendingCall(probe::ResumeBackIn, PyEval_GetFrame()) != 0) probe::StartThreads();
}

void firstfault_end_visits() {
  probe::stacks.exiting = true;
  if (getpid() == probe::stacks.owner) probe::stacks.visitor.Stop();
}

void firstfault_print_stack_after(int milliseconds) {
  const probe::Clock::time_point deadline =
      milliseconds == 0 ? probe::kNever : probe::Clock::now() + probe::milliseconds(milliseconds);
  if (deadline < probe::stacks.deadline.exchange(deadline)) probe::WakeAnswerer();
}

void firstfault_dump_due_stack() { probe::DumpIfWanted(); }
