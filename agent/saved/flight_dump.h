#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

// PyTorch's flight recorder keeps each rank's latest collectives, and dumps them at a timeout.
namespace firstfault {

// The little of one rank's dump that tells who waits for whom.
struct FlightDump {
  // Global ranks in rising order. Thousands of dumps share one list.
  using Members = std::shared_ptr<const std::vector<std::uint32_t>>;

  struct Call {
    std::string group;
    std::int64_t number = 0;
    // As the watchdog's lines name it: "ALLREDUCE".
    std::string operation;
    std::uint64_t elements = 0;
    absl::Time made = absl::UnixEpoch();
    // "train.py:47", where the dump has a frame of the user's own.
    std::string place;
  };
  struct Group {
    // Null if the dump does not say.
    Members members;
    // The number of the rank's last collective in it, if that is known.
    std::optional<std::int64_t> entered;
  };

  std::string path;
  std::uint32_t rank = 0;
  std::map<std::string, Group> groups;
  // The earliest call that has not finished.
  std::optional<Call> waits_in;
  // If that is a send or a receive: the global ranks at the other ends.
  std::vector<std::uint32_t> peers;
  // The last few collectives that finished, latest first.
  std::vector<Call> finished;
  // Of the first and the last call that it holds, if it holds any.
  std::optional<absl::Time> first;
  std::optional<absl::Time> last;
  absl::Duration timeout = absl::Minutes(10);
};

// Takes a file's first bytes.
bool LooksLikeFlightDump(std::string_view start);

class FlightDumpReader {
 public:
  // Safe on any thread. The rank is the number that ends the file's name.
  absl::StatusOr<FlightDump> Read(const std::string& path, std::string_view bytes);

 private:
  FlightDump::Members MembersFrom(std::string_view list);

  std::mutex mutex_;
  // By the digest of their text.
  std::map<std::string, FlightDump::Members> members_;
};

}  // namespace firstfault
