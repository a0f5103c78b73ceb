#pragma once

#include <sys/types.h>

#include <functional>
#include <set>
#include <string>
#include <thread>

#include "absl/synchronization/notification.h"
#include "cli/run/probe.h"

namespace firstfault {

// Says so if --probe did not reach the job, and why. A probe that starts sends its pid to a socket
// here, and a process that has loaded PyTorch without doing so was missed.
class ProbeWatch {
 public:
  // Construct it after ExportProbeVariables, and before the job starts. `say` must be safe on any
  // thread.
  ProbeWatch(const ProbeFlags& flags, std::function<void(const std::string&)> say);
  ~ProbeWatch();

  // Call it when the job has ended.
  void Finish();

 private:
  void Watch();
  void Stop();
  void HearProbes();
  void LookAtTheJob();

  std::function<void(const std::string&)> say_;
  int socket_ = -1;
  std::set<pid_t> reached_;
  // Why the latest Python that the probe could not enter would be without it.
  std::string obstacle_;
  bool runs_elsewhere_ = false;
  bool said_ = false;
  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace firstfault
