// Dumps every thread's Python stack with faulthandler, which needs no GIL.
//
// faulthandler offers that only as a signal's handler. So it is registered for a moment, and its
// handler is then taken off the signal and called as a plain function.

#ifndef FIRSTFAULT_PYTHON_NATIVE_STACK_DUMP_H_
#define FIRSTFAULT_PYTHON_NATIVE_STACK_DUMP_H_

#include <csignal>
#include <string>

namespace firstfault::probe {

class StackDump {
 public:
  // Returns the file with which to register faulthandler for `signal`, or -errno.
  int Open(int signal);
  // Call it once faulthandler is registered. The signal is then as it was before.
  void TakeHandler();
  // A forked child must not write to its parent's file. Returns 0 or an errno.
  int Reopen() const;

  // Empties the file. False if the job has closed it.
  bool Clear() const;
  void Write() const;
  std::string Read() const;

 private:
  bool FileIsOurs() const;

  int signal_ = 0;
  struct sigaction jobs_action_ = {};
  void (*handler_)(int) = nullptr;
  int file_ = -1;
};

}  // namespace firstfault::probe

#endif  // FIRSTFAULT_PYTHON_NATIVE_STACK_DUMP_H_
