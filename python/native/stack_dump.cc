#include "python/native/stack_dump.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "python/native/interpreter.h"

namespace firstfault::probe {
namespace {

constexpr int kOurSeal = F_SEAL_SHRINK;  // It only marks the file as ours.

// -errno if there is none.
int NewFile() {
  const int made = memfd_create("firstfault-stacks", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (made < 0) return -errno;
  // A job that was started with a standard stream closed must not find this in its place.
  const bool sealed = fcntl(made, F_ADD_SEALS, kOurSeal) == 0;
  const int file = sealed ? fcntl(made, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
  const int error = errno;
  close(made);
  return file < 0 ? -error : file;
}

}  // namespace

int StackDump::Open(int signal) {
  signal_ = signal;
  sigaction(signal_, nullptr, &jobs_action_);
  if (jobs_action_.sa_handler != SIG_DFL && jobs_action_.sa_handler != SIG_IGN) return -EBUSY;
  return file_ = NewFile();
}

void StackDump::TakeHandler() {
  struct sigaction faulthandlers = {};
  sigaction(signal_, &jobs_action_, &faulthandlers);
  handler_ = faulthandlers.sa_handler;
}

int StackDump::Reopen() const {
  if (!FileIsOurs()) return EBADF;
  const int file = NewFile();
  if (file < 0) return -file;
  const int error = dup3(file, file_, O_CLOEXEC) < 0 ? errno : 0;
  close(file);
  return error;
}

bool StackDump::Clear() const { return FileIsOurs() && lseek(file_, 0, SEEK_SET) == 0; }

void StackDump::Write() const {
  // As Python exits, it frees what the handler reads.
  if (Py_IsInitialized() != 0) handler_(signal_);
}

std::string StackDump::Read() const {
  std::string dump(std::max<off_t>(lseek(file_, 0, SEEK_CUR), 0), '\0');
  dump.resize(std::max<ssize_t>(pread(file_, dump.data(), dump.size(), 0), 0));
  return dump;
}

// A job that closed our file may have opened its own under the same number.
bool StackDump::FileIsOurs() const {
  const int seals = fcntl(file_, F_GET_SEALS);
  return seals >= 0 && (seals & kOurSeal) != 0;
}

}  // namespace firstfault::probe
