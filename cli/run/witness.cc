#include "cli/run/witness.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/clock.h"

namespace firstfault {
namespace {

// A message on the link is a signal's number. The wrapper sends this one, and the witness sends it
// back after every signal that it had by then.
constexpr int kCaughtUp = 0;
// For a witness that someone has stopped.
constexpr int kLongestAnswerMs = 2000;
constexpr std::size_t kMostSeen = 4096;

bool SendNumber(int link, int number) {
  return send(link, &number, sizeof number, MSG_NOSIGNAL) > 0;
}

void Testify(Witness::Place place) {
  if (place == Witness::Place::kAlone) setsid();
  sigset_t all;
  sigfillset(&all);
  const int signals = signalfd(-1, &all, SFD_NONBLOCK);
  std::array<pollfd, 2> sources = {{{STDIN_FILENO, POLLIN, 0}, {signals, POLLIN, 0}}};
  while (true) {
    if (poll(sources.data(), sources.size(), -1) < 0) continue;
    for (signalfd_siginfo info{}; read(signals, &info, sizeof info) > 0;) {
      // What the wrapper sends to all its processes says nothing of other senders.
      if (static_cast<pid_t>(info.ssi_pid) != getppid())
        SendNumber(STDIN_FILENO, static_cast<int>(info.ssi_signo));
    }
    if (sources[0].revents == 0) continue;
    if (int question = 0; read(STDIN_FILENO, &question, sizeof question) <= 0) return;
    SendNumber(STDIN_FILENO, kCaughtUp);
  }
}

}  // namespace

Witness::Witness(Place place, std::span<const std::string> command)
    : process_({.name = "signal-witness", .last_words = command}, [place] { Testify(place); }) {
  // Once it answers, it is in its place.
  Collect();
}

void Witness::Collect() {
  alive_ = alive_ && SendNumber(process_.link(), kCaughtUp);
  for (pollfd link{descriptor(), POLLIN, 0}; alive_ && poll(&link, 1, kLongestAnswerMs) > 0;) {
    int signal = kCaughtUp;
    alive_ = read(link.fd, &signal, sizeof signal) > 0;
    if (signal == kCaughtUp) return;
    seen_.push_back({signal, SteadyNow()});
    if (seen_.size() > kMostSeen) seen_.pop_front();
  }
}

bool Witness::Take(int signal, absl::Time since) {
  Collect();
  const auto found = std::ranges::find_if(
      seen_, [&](const Seen& seen) { return seen.signal == signal && seen.at >= since; });
  if (found == seen_.end()) return false;
  seen_.erase(found);
  return true;
}

}  // namespace firstfault
