#ifndef FIRSTFAULT_PYTHON_NATIVE_QUIET_THREAD_H_
#define FIRSTFAULT_PYTHON_NATIVE_QUIET_THREAD_H_

#include <sys/types.h>

#include <atomic>

namespace firstfault::probe {

// A thread that the job does not meet: Python does not list it, and it blocks every signal.
class QuietThread {
 public:
  // `turn` is called over and over, and `wake` makes the one in progress return.
  QuietThread(const char* name, void (*turn)(), void (*wake)())
      : name_(name), turn_(turn), wake_(wake) {}

  // Returns 0 or an errno.
  int Start();
  // Returns once the kernel no longer counts the thread, or after a second if its turn is stuck.
  void Stop();
  // For a forked child, which has none of its parent's threads.
  void Forget() { state_ = State::kGone; }

  // Sends a signal that no other thread can take. Returns whether the thread is there.
  bool Signal(int signal) const;

 private:
  enum class State { kGone, kRunning, kStopping };

  static void* Run(void* self);

  const char* name_;
  void (*turn_)();
  void (*wake_)();
  std::atomic<State> state_ = State::kGone;
  std::atomic<pid_t> id_ = 0;
};

}  // namespace firstfault::probe

#endif  // FIRSTFAULT_PYTHON_NATIVE_QUIET_THREAD_H_
