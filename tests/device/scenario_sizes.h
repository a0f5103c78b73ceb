// Numbers that the failing_kernels program uses and its tests expect.

#ifndef FIRSTFAULT_TESTS_DEVICE_SCENARIO_SIZES_H_
#define FIRSTFAULT_TESTS_DEVICE_SCENARIO_SIZES_H_

#include <cstdint>

inline constexpr int kBlocks = 4096;
inline constexpr int kThreads = 256;
inline constexpr int64_t kRows = 1000;
inline constexpr int kRank = 5;

#endif  // FIRSTFAULT_TESTS_DEVICE_SCENARIO_SIZES_H_
