#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "firstfault/v1/model.pb.h"

// Any user of the cluster writes what is stored, so everything stored has a bound.
// docs/aggregator.md lists them.
namespace firstfault {

inline constexpr std::size_t kMaxJobIdBytes = 512;
inline constexpr std::size_t kMaxNameBytes = 255;
inline constexpr std::size_t kMaxKeyPartBytes = 4096;
inline constexpr std::size_t kMaxObservationBytes = 4 << 20;
inline constexpr std::size_t kMaxWorkBytes = 512 << 10;
inline constexpr std::size_t kMaxAlertBytes = 64 << 10;
inline constexpr std::size_t kMaxLabels = 64;
inline constexpr std::size_t kMaxLabelBytes = 255;
inline constexpr int kMaxReaders = 64;
inline constexpr int kMaxLogsPerAgentAndJob = 250'000;
inline constexpr int kMaxGapsPerAgentAndJob = 1000;

using Labels = google::protobuf::Map<std::string, std::string>;

// Makes any bytes fit a text column: UTF-8 with no NUL, in at most `limit` bytes. Text that had to
// change ends in a digest of the original, so different names stay different.
std::string FitName(const std::string& text, std::size_t limit);

// These return true if they changed something. The labels that route alerts are the last to go.
bool FitLabels(Labels& labels);

// Shortens texts and lists until the message has at most `limit` bytes, which is 64 KiB or more.
// Texts keep 512 bytes, and lists their first four entries.
bool FitMessage(google::protobuf::Message& message, std::size_t limit);

}  // namespace firstfault
