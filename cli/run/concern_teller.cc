#include "cli/run/concern_teller.h"

#include <fmt/core.h>

#include <algorithm>

#include "absl/time/clock.h"
#include "base/printable.h"

namespace firstfault {
namespace {

// A report on thousands of ranks takes a while, so reports get one part in this many of a core.
constexpr int kShareOfCore = 100;

}  // namespace

std::vector<std::string> ConcernTeller::Step(absl::Time now, RunResults& results) {
  due_ = std::min(due_, std::max(now + results.TakeConcernNews(), not_before_));
  if (now < due_) return {};
  due_ = absl::InfiniteFuture();
  const absl::Time start = absl::Now();
  const v1::JobReport report = results.Report({.summary_only = true});
  not_before_ = now + kShareOfCore * (absl::Now() - start);
  if (report.attempts().empty()) return {};

  std::vector<std::string> news;
  std::map<std::string, int> before = std::exchange(told_, {});
  for (const v1::Concern& concern : report.attempts().rbegin()->concerns()) {
    told_[concern.kind()] = concern.ranks_size();
    const auto known = before.extract(concern.kind());
    if (!known || (known.mapped() == 0 && concern.ranks_size() > 0))
      news.push_back("concern: " + Printable(concern.summary()));
  }
  for (const auto& [kind, ranks] : before)
    news.push_back(fmt::format("the concern {} is over", kind));
  return news;
}

}  // namespace firstfault
