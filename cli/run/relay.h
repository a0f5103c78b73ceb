#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"
#include "cli/run/companion.h"
#include "cli/run/terminal_link.h"

namespace firstfault {

// Stands between a job and one of our own output streams, and shows `tap` what passes. The job
// writes to a pipe, or to a pseudo-terminal if the stream is a terminal.
class Relay {
 public:
  using Tap = std::function<void(std::string_view)>;

  // `tap` is called on another thread, and must not wait.
  static absl::StatusOr<std::unique_ptr<Relay>> Create(int destination, Tap tap);
  ~Relay();

  int job_end() const { return job_end_; }
  // Call once the job has its end.
  void Start();
  // Call once the job has ended. Passes on what it wrote. If a process that it left behind still
  // holds the stream, the standby serves that one, so that it does not die of SIGPIPE.
  void Drain();

  void CopyWindowSize() const;
  // Whether the job's last line lacks its newline, which the caller then writes.
  bool TakeOpenLine() { return open_line_.exchange(false); }
  // True for as long as the destination does not take what it is given.
  bool passing_on() const { return passing_on_; }
  // The errno of the first write that lost output, such as on a full disk, or 0.
  int write_error() const { return write_error_; }

 private:
  Relay(int destination, int source, int job_end, Tap tap);
  void Copy();
  // Returns false if no one is reading any more.
  bool PassOn(std::string_view bytes);

  int destination_;
  int source_;
  int job_end_;
  int job_ended_;
  Tap tap_;
  std::optional<TerminalLink> terminal_;
  // Takes over the copying when this process is gone, even by SIGKILL. Empty once the stream ends.
  std::optional<Companion> standby_;
  std::atomic<int> write_error_ = 0;
  std::atomic<bool> open_line_ = false;
  std::atomic<bool> passing_on_ = false;
  std::thread thread_;
};

}  // namespace firstfault
