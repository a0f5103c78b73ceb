#include "decoder/fast/instruction_set.h"

namespace firstfault {

InstructionSet BestInstructionSet() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("ssse3")) return InstructionSet::kBaseline;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2"))
    return InstructionSet::kSsse3;
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  return avx512 ? InstructionSet::kAvx512 : InstructionSet::kAvx2;
#else
  return InstructionSet::kBaseline;
#endif
}

}  // namespace firstfault
