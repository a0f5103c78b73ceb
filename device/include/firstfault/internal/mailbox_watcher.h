// The thread that empties mailboxes. It makes no CUDA call and takes none of the program's locks,
// so it prints while the program's own threads are stuck.

#ifndef FIRSTFAULT_INTERNAL_MAILBOX_WATCHER_H_
#define FIRSTFAULT_INTERNAL_MAILBOX_WATCHER_H_

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <mutex>
#include <set>
#include <vector>

#include "firstfault/internal/mailbox.h"

namespace firstfault::internal {

// Hidden: each shared library has its own, which stops before the library's code is unloaded.
class __attribute__((visibility("hidden"))) MailboxWatcher {
 public:
  static MailboxWatcher& OfThisLibrary() {
    static MailboxWatcher watcher;
    return watcher;
  }

  MailboxWatcher() = default;
  MailboxWatcher(const MailboxWatcher&) = delete;
  MailboxWatcher& operator=(const MailboxWatcher&) = delete;

  // Prints what is still waiting.
  ~MailboxWatcher() {
    if (owner_ != getpid()) return;  // Never started, or this is a forked child with no thread.
    stopping_ = true;
    pthread_join(thread_, nullptr);
    EmptyAll();
  }

  // `mailbox` must outlive the watcher. Returns false if the thread cannot be started.
  bool Watch(Mailbox* mailbox) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (std::find(mailboxes_.begin(), mailboxes_.end(), mailbox) == mailboxes_.end()) {
      mailboxes_.push_back(mailbox);
    }
    return owner_ != 0 || Start();
  }

 private:
  static constexpr useconds_t kPollMicroseconds = 10'000;

  bool Start() {
    // The thread inherits this mask, which leaves the program's signals to the program's threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread_, nullptr, Run, this) == 0) owner_ = getpid();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return owner_ != 0;
  }

  static void* Run(void* self) {
    auto& watcher = *static_cast<MailboxWatcher*>(self);
    while (!watcher.stopping_) {
      watcher.EmptyAll();
      usleep(kPollMicroseconds);
    }
    return nullptr;
  }

  void EmptyAll() {
    const std::lock_guard<std::mutex> lock(mutex_);
    for (Mailbox* mailbox : mailboxes_) EmptyMailbox(*mailbox, printed_sites_);
  }

  std::mutex mutex_;
  std::vector<Mailbox*> mailboxes_;
  std::set<uint32_t> printed_sites_;
  std::atomic<bool> stopping_ = false;
  pthread_t thread_ = {};
  pid_t owner_ = 0;
};

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_MAILBOX_WATCHER_H_
