#include "aggregator/rush.h"

#include <algorithm>

#include "aggregator/waiting.h"
#include "base/clock.h"

namespace firstfault {

void Rush::GiveWay(absl::Duration work, const std::stop_token& stop) const {
  constexpr int kRestPerWork = 30;
  constexpr absl::Duration kLookEvery = absl::Milliseconds(20);
  const absl::Time end = SteadyNow() + std::min(kRestPerWork * work, absl::Seconds(1));
  while (on() && SteadyNow() < end && Pause(std::min(end - SteadyNow(), kLookEvery), stop)) {
  }
}

}  // namespace firstfault
