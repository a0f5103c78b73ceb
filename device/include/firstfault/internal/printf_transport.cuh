// The default transport: printf, then the driver's assert.

#ifndef FIRSTFAULT_INTERNAL_PRINTF_TRANSPORT_CUH_
#define FIRSTFAULT_INTERNAL_PRINTF_TRANSPORT_CUH_

#include <cstdio>
#include <utility>

#include "firstfault/internal/device_state.cuh"
#include "firstfault/internal/launch_line.h"
#include "firstfault/internal/values.h"

// <cassert> hides this under NDEBUG, and these asserts stay on. It must match glibc's declaration.
#if defined(NDEBUG) && defined(__CUDA_ARCH__)
extern "C" __host__ __device__ void __assert_fail(const char*, const char*, unsigned int,
                                                  const char*) noexcept
    __attribute__((__noreturn__));
#else
#include <cassert>
#endif

namespace firstfault::internal {
namespace {

inline const char* UploadThisUnit(Settings settings) {
  return UploadError(UploadSettings(settings));
}

// "%s (%lld, %.9g)\n". The site's text is an argument, so a % in it is harmless.
__host__ __device__ constexpr Text<64> SiteLineFormat(uint32_t types) {
  Text<64> format;
  format.Add("%s");
  for (int i = 0; i < wire::ValueCount(types); ++i) {
    format.Add(i == 0 ? " (" : ", ");
    format.Add(ReadableConversion(wire::TypeAt(types, i)));
  }
  format.Add(types == 0 ? "\n" : ")\n");
  return format;
}

template <ValueType kType>
__device__ __forceinline__ auto Readable(uint64_t bits) {
  if constexpr (wire::IsFloating(kType)) {
    return ReadableFloat(kType, bits);
  } else {
    return static_cast<unsigned long long>(bits);
  }
}

// A kernel is given as many registers as the hungriest function that it can call, and whatever
// outlives a printf takes registers above printf's own. So the steps of a report are kept out of
// line, and share their state through the stack.
struct Pending {
  const Site* site;
  const LaunchLine* launch;
  wire::Record record;
  char payload[wire::kMaxPayloadLength + 1];
};

// A stack address fits one register, where a reference takes two.
class PendingRef {
 public:
  __device__ explicit PendingRef(Pending& pending)
      : address_(static_cast<uint32_t>(__cvta_generic_to_local(&pending))) {}

  __device__ Pending* operator->() const {
    return static_cast<Pending*>(__cvta_local_to_generic(address_));
  }

 private:
  uint32_t address_;
};

inline __device__ __noinline__ void EncodeRecord(PendingRef pending) {
  pending->record.launch_token = pending->launch == nullptr ? 0 : pending->launch->token;
  wire::Encode(pending->record, pending->site->token, pending->payload);
}

template <uint32_t kTypes, size_t... kIndex>
__device__ __noinline__ void PrintSiteLine(PendingRef pending, std::index_sequence<kIndex...>) {
  static constexpr Text<64> kFormat = SiteLineFormat(kTypes);
  printf(kFormat.chars, pending->site->text,
         Readable<wire::TypeAt(kTypes, kIndex)>(pending->record.values[kIndex])...);
}

inline __device__ __noinline__ void PrintRecord(PendingRef pending) {
  printf((pending->record.flags & wire::kFatalFlag) != 0
             ? "%s" FIRSTFAULT_LINE_START "fatal %08x %s\n"
             : "%s" FIRSTFAULT_LINE_START "warning %08x %s\n",
         pending->launch == nullptr ? "" : pending->launch->text, pending->site->token,
         pending->payload);
}

template <class Captured>
__device__ __forceinline__ void Send(Pending& pending, bool fatal, bool with_site,
                                     const Captured& values) {
  Fill(pending.record, fatal, values);
  const PendingRef ref(pending);
  EncodeRecord(ref);
  if (with_site)
    PrintSiteLine<Captured::Types()>(ref, std::make_index_sequence<Captured::kCount>());
  PrintRecord(ref);
}

// Tells ptxas that nothing need stay in a register past this point. [[noreturn]] would tell the
// optimiser as well, which then sinks a kernel's loads below its asserts, where they start late.
__device__ __forceinline__ void MarkUnreachable() { asm volatile("exit;"); }

__device__ __forceinline__ void EndKernel([[maybe_unused]] PendingRef pending) {
#ifdef __CUDA_ARCH__
  const Site* site = pending->site;
  __assert_fail(site->condition, site->file, site->line, site->function);
#endif
}

}  // namespace
}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_PRINTF_TRANSPORT_CUH_
