#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace firstfault {

// Highway compiles the vector code once for each of these. Its own choosing among them is in a
// shared library that spends 4 ms of every start on timing the clock.
enum class InstructionSet : std::uint8_t { kBaseline, kSsse3, kAvx2, kAvx512 };

// This processor has it, and all those before it.
InstructionSet BestInstructionSet();

// Tests lower it.
inline InstructionSet instruction_set = BestInstructionSet();

}  // namespace firstfault

// `function` as compiled for `instruction_set`.
#define FIRSTFAULT_DISPATCH(function)                                                          \
  [] {                                                                                         \
    static constexpr std::array<decltype(&HWY_STATIC_DISPATCH(function)), 4> kAll = {          \
        &HWY_STATIC_DISPATCH(function), HWY_CHOOSE_SSSE3(function), HWY_CHOOSE_AVX2(function), \
        HWY_CHOOSE_AVX3(function)};                                                            \
    const auto chosen = kAll[static_cast<std::size_t>(instruction_set)];                       \
    return chosen != nullptr ? chosen : kAll[0];                                               \
  }()
