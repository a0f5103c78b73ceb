#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>

#include "absl/time/time.h"
#include "cli/run/companion.h"

namespace firstfault {

// A signal does not say whether it was sent to one process or to many. A witness is a process whose
// pid no one knows, so a signal that it gets too was sent to many.
class Witness {
 public:
  enum class Place : std::uint8_t {
    // It gets what is sent to our process group, as a terminal's keys are.
    kInOurGroup,
    // It gets only what is sent to each process in turn, as systemd and pkill do.
    kAlone,
  };

  // It shows `command` in ps, so that a `pkill -f` that picks the job picks it too.
  Witness(Place place, std::span<const std::string> command);

  // Readable when there is something to Collect. Negative once the witness has died.
  int descriptor() const { return alive_ ? process_.link() : -1; }
  // Notes the signals that it has got so far.
  void Collect();
  // Whether it got this signal since then. Each signal counts once.
  bool Take(int signal, absl::Time since);

 private:
  struct Seen {
    int signal;
    absl::Time at;
  };

  Companion process_;
  bool alive_ = true;
  std::deque<Seen> seen_;
};

}  // namespace firstfault
