#pragma once

#include <cstddef>

// docs/guarantees.md states these limits, and what happens past each.
namespace firstfault::limits {

inline constexpr std::size_t kLineBytes = 128 << 10;
inline constexpr std::size_t kFunctionBytes = 16 << 10;
inline constexpr std::size_t kErrorBytes = 1 << 10;
inline constexpr std::size_t kSentenceBytes = 240;
inline constexpr std::size_t kPrefixBytes = 256;
inline constexpr int kLaterMessages = 3;
inline constexpr int kEvidencePerProcess = 16;

// What is kept of an exception, and for how many exceptions of one process.
inline constexpr std::size_t kMessageBytes = 4 << 10;
inline constexpr int kMessageLines = 40;
inline constexpr int kFrames = 8;
inline constexpr std::size_t kSourceBytes = 200;
inline constexpr int kWholeExceptions = 4;

inline constexpr std::size_t kHistoryBytes = 32 << 10;
inline constexpr std::size_t kContextLines = 3;
inline constexpr std::size_t kLastLines = 8;
inline constexpr std::size_t kContextLineBytes = 300;

// The work of one section of one file.
inline constexpr int kStretches = 24;
inline constexpr int kFollowedRanks = 8;
inline constexpr int kSamples = 64;
inline constexpr int kRecentSamples = 12;
inline constexpr int kSaves = 16;
inline constexpr int kBeats = 4;

inline constexpr std::size_t kSitesPerProcess = 256;
inline constexpr std::size_t kSiteBytesPerProcess = 512 << 10;
inline constexpr std::size_t kSiteBytesPerLog = 24 << 20;
inline constexpr std::size_t kStreamsPerLog = 1 << 17;
// Each word tracks up to 64 neighbouring threads.
inline constexpr std::size_t kThreadWordsPerLog = 1 << 19;

}  // namespace firstfault::limits
