#include "aggregator/test_alert.h"

#include <fmt/core.h>

#include "absl/time/clock.h"
#include "aggregator/options.h"
#include "base/process.h"
#include "model/values.h"
#include "report/words/wording.h"

namespace firstfault {
namespace {

v1::Alert MadeUpAlert() {
  const absl::Time now = absl::Now();
  v1::Alert alert;
  alert.set_id(fmt::format("test-{}", absl::ToUnixMicros(now)));
  alert.set_job_id("firstfault-test");
  alert.set_attempt(0);
  alert.set_rank(0);
  alert.set_host(HostName());
  (*alert.mutable_labels())["test"] = "true";
  *alert.mutable_created_at() = ToTimestamp(now);
  v1::Finding& finding = *alert.mutable_finding();
  finding.set_rank(0);
  finding.set_host(alert.host());
  finding.set_file("test.cu");
  finding.set_line(1);
  finding.set_condition("index < size");
  finding.set_message("This is a test of alert delivery. No job has failed.");
  finding.set_lines(1);
  return alert;
}

}  // namespace

absl::Status SendTestAlerts(const AggregatorOptions& options) {
  const absl::StatusOr<AlertStyle> style = MakeAlertStyle(options);
  if (!style.ok()) return style.status();
  const absl::StatusOr<AlertRules> rules = MakeAlertRules(options);
  if (!rules.ok()) return rules.status();
  const auto destinations = options.make_destinations();
  if (!destinations.ok()) return destinations.status();
  if (destinations->size() == 1) {
    return absl::InvalidArgumentError("--test-alert needs a destination, such as --webhook");
  }

  v1::Alert alert = MadeUpAlert();
  if (!rules->causes.empty()) {
    alert.set_kind(v1::Cause::DEVICE_ASSERT);
    alert.set_action(v1::Cause::FIX);
  }
  style->Apply(alert);
  std::size_t failed = 0;
  for (const auto& [name, destination] : *destinations) {
    const HttpReply reply = destination->SendTest(alert);
    fmt::print("{}: {}\n", name, reply.ok() ? "delivered" : reply.description);
    if (!reply.ok()) ++failed;
  }
  if (failed == 0) return absl::OkStatus();
  return absl::UnavailableError("the test alert did not reach " + Count(failed, "destination"));
}

}  // namespace firstfault
