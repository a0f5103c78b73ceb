#include "python/native/quiet_thread.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

namespace firstfault::probe {
namespace {

constexpr useconds_t kGlance = 50;

}  // namespace

int QuietThread::Start() {
  if (state_.exchange(State::kRunning) != State::kGone) return 0;
  id_ = 0;
  // The new thread inherits this mask.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread = {};
  const int error = pthread_create(&thread, nullptr, Run, this);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) {
    Forget();
    return error;
  }
  pthread_detach(thread);
  while (id_ == 0) usleep(kGlance);
  return 0;
}

void QuietThread::Stop() {
  State running = State::kRunning;
  if (!state_.compare_exchange_strong(running, State::kStopping)) return;
  wake_();
  // pthread_join would return a moment before the thread leaves /proc.
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (Signal(0) && std::chrono::steady_clock::now() < end) usleep(kGlance);
}

bool QuietThread::Signal(int signal) const {
  return syscall(SYS_tgkill, getpid(), id_.load(), signal) == 0;
}

void* QuietThread::Run(void* self) {
  QuietThread& thread = *static_cast<QuietThread*>(self);
  prctl(PR_SET_NAME, thread.name_);
  thread.id_ = static_cast<pid_t>(syscall(SYS_gettid));
  while (true) {
    State stopping = State::kStopping;
    if (thread.state_.compare_exchange_strong(stopping, State::kGone)) return nullptr;
    thread.turn_();
  }
}

}  // namespace firstfault::probe
