// What a failure does when __host__ __device__ code runs on the CPU.

#ifndef FIRSTFAULT_INTERNAL_HOST_FAILURE_H_
#define FIRSTFAULT_INTERNAL_HOST_FAILURE_H_

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <ctime>

#include "firstfault/internal/host_report.h"
#include "firstfault/internal/registry.h"
#include "firstfault/internal/warning_budget.h"

namespace firstfault::internal {

template <class Captured>
wire::Record HostRecord(const Captured& values, const Settings& settings) {
  timespec now = {};
  clock_gettime(CLOCK_REALTIME, &now);
  wire::Record record = {};
  record.types = Captured::Types();
  record.time_ns =
      static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(now.tv_nsec);
  record.flags = wire::kHostFlag;
  record.rank_plus_one = settings.rank_plus_one;
  memcpy(record.values, values.bits, sizeof(uint64_t) * Captured::kCount);
  return record;
}

template <class Captured>
[[noreturn]] __attribute__((cold)) void DieOnHost(const Site* site, const Captured& values) {
  wire::Record record = HostRecord(values, Registry::SharedV1().settings());
  record.flags |= wire::kFatalFlag;
  WriteToStdout(ReportOf(site->text, site->token, nullptr, record));
  std::abort();
}

// Keyed by token, so that the instantiations of a template share one budget.
template <uint32_t kToken>
inline std::atomic<uint64_t> host_warning_budget = 0;

template <class Captured>
__attribute__((cold)) void FailCheckOnHost(const Site* site, std::atomic<uint64_t>& budget,
                                           const Captured& values) {
  const Settings settings = Registry::SharedV1().WithEnvironment().settings();
  const Mode mode = settings.checks.Of(site->group_hash);
  if (mode == Mode::kSilent) return;
  if (mode == Mode::kFatal) DieOnHost(site, values);
  const wire::Record record = HostRecord(values, settings);
  uint64_t seen = budget;
  if (MayWarn(seen, record.time_ns) &&
      budget.compare_exchange_strong(seen, BudgetAfterWarning(seen, record.time_ns))) {
    WriteToStdout(ReportOf(seen == 0 ? site->text : nullptr, site->token, nullptr, record));
  }
}

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_HOST_FAILURE_H_
