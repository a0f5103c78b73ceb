#include "cli/run/probe_watch.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "agent/jobs/ask_for_stacks.h"
#include "agent/jobs/processes.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/run/probe_obstacle.h"

namespace firstfault {
namespace {

// A look reads all of /proc, so they grow rarer as the job goes on.
constexpr absl::Duration kFirstLook = absl::Milliseconds(50);
constexpr absl::Duration kLongestBetweenLooks = absl::Seconds(30);

// The probe's library is in a process once it has started, and in that one's forked children.
bool HasTorchButNoProbe(pid_t pid) {
  const std::string maps = ProcessFile(pid, "maps");
  return Contains(maps, "/libtorch_python.so") && !Contains(maps, "/firstfault/libprobe.so");
}

// In the abstract namespace, where it leaves no file. -1 if it cannot be made.
int ListenAt(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::size_t size = name.copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  const int listener = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address),
           offsetof(sockaddr_un, sun_path) + 1 + size) == 0)
    return listener;
  close(listener);
  return -1;
}

}  // namespace

ProbeWatch::ProbeWatch(const ProbeFlags& flags, std::function<void(const std::string&)> say)
    : say_(std::move(say)) {
  if (!flags.probe || !FindProbe()) return;
  const std::string runs = Environment(kProbeRunsVariable);
  socket_ = ListenAt(runs.substr(0, runs.find(':')));
  if (socket_ >= 0) thread_ = std::thread(&ProbeWatch::Watch, this);
}

ProbeWatch::~ProbeWatch() {
  Stop();
  if (socket_ >= 0) close(socket_);
}

void ProbeWatch::Finish() {
  if (socket_ < 0) return;
  Stop();
  HearProbes();
  if (said_ || !reached_.empty() || runs_elsewhere_) return;
  say_("the probe never started on this host: " +
       (obstacle_.empty() ? "no Python 3.9 or later imported torch, or it did so under -I, in a "
                            "container or with a PYTHONPATH of its own"
                          : obstacle_));
}

void ProbeWatch::Stop() {
  if (!thread_.joinable()) return;
  stop_.Notify();
  // This ends the poll, and keeps what is queued.
  shutdown(socket_, SHUT_RD);
  thread_.join();
}

void ProbeWatch::Watch() {
  const absl::Time start = absl::Now();
  absl::Time next_look = start + kFirstLook;
  while (!stop_.HasBeenNotified() && !said_) {
    pollfd waiting{.fd = socket_, .events = POLLIN, .revents = 0};
    const absl::Duration left =
        std::clamp(next_look - absl::Now(), absl::Milliseconds(1), kLongestBetweenLooks);
    poll(&waiting, 1, static_cast<int>(absl::ToInt64Milliseconds(left)));
    HearProbes();
    const absl::Time now = absl::Now();
    if (now < next_look) continue;
    LookAtTheJob();
    next_look = now + std::clamp((now - start) / 4, kFirstLook, kLongestBetweenLooks);
  }
}

void ProbeWatch::HearProbes() {
  std::array<char, 16> text{};
  for (ssize_t size = 0; (size = recv(socket_, text.data(), text.size(), 0)) > 0;) {
    pid_t pid = 0;
    if (absl::SimpleAtoi(absl::string_view(text.data(), size), &pid)) reached_.insert(pid);
  }
}

void ProbeWatch::LookAtTheJob() {
  const Processes processes;
  for (const pid_t pid : processes.Below({getpid()})) {
    // From a login node, srun starts nothing here.
    runs_elsewhere_ |=
        processes.all().at(pid).name == "srun" && Environment("SLURMD_NODENAME").empty();
    if (reached_.contains(pid) || !IsPython(pid)) continue;
    // One in another network namespace cannot reach the socket.
    if (ProbeThreadOf(pid)) {
      reached_.insert(pid);
      continue;
    }
    const std::string obstacle = ProbeObstacleIn(pid);
    if (obstacle.empty()) continue;
    obstacle_ = obstacle;
    if (!HasTorchButNoProbe(pid)) continue;
    // A probe speaks before PyTorch loads.
    HearProbes();
    if (reached_.contains(pid)) continue;
    say_(fmt::format("the probe never started in process {}: {}", pid, obstacle));
    said_ = true;
    return;
  }
}

}  // namespace firstfault
