#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "firstfault/v1/model.pb.h"

// Phrases that reports and alerts share. They quote logs, so escape them for wherever they go.
namespace firstfault {

// What is known about which process printed something.
struct Identity {
  std::optional<std::uint32_t> rank;
  std::optional<std::uint32_t> local_rank;
  std::string host;
  std::string prefix;
  // No line stated the host: it is that of the agent that read the log.
  bool host_is_readers = false;
};

// Takes a Finding or a HostError.
template <class Evidence>
Identity IdentityOf(const Evidence& evidence) {
  return {evidence.has_rank() ? std::optional(evidence.rank()) : std::nullopt,
          evidence.has_local_rank() ? std::optional(evidence.local_rank()) : std::nullopt,
          evidence.host(), evidence.process()};
}

// "rank 9413 on node1176 (local rank 5)", or as much of it as is known.
std::string Who(const Identity& identity);

// "0-9412, 9414-16383" from sorted, distinct ranks. Ranges past `most` are only counted.
std::string RankRanges(std::span<const std::uint32_t> ranks, std::size_t most = 12);
// "rank 2", or "ranks 0-1, 3".
std::string RanksInWords(std::span<const std::uint32_t> ranks, std::size_t most = 6);

// "Indexing.cu:1515".
std::string SiteName(const v1::Finding& finding);

// "Indexing.cu:1515 in indexSelectSmallIndex".
std::string PlaceName(const v1::Finding& finding);

// "train.py:88".
std::string FrameName(const v1::Frame& frame);

// "train.log, line 30", or the path alone for a file that has no lines.
std::string LineName(const std::string& path, std::uint32_t line);

// "2025-03-01 03:02:11.4 UTC", with no zone if the log gave none, or empty.
std::string When(const v1::Sighting& seen);

// "48,211".
std::string Grouped(std::uint64_t number);

// "0.25 s", "14 min", "3.2 h".
std::string SecondsInWords(double seconds);

// "1.932" or "NaN".
std::string LossInWords(double loss);

// "1 rank", "2 ranks".
std::string Count(std::size_t count, std::string_view noun);

}  // namespace firstfault
