#include "aggregator/alerts/deliverer.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "absl/time/clock.h"
#include "aggregator/store/schema.h"
#include "base/clock.h"

namespace firstfault {
namespace {

// The longest gap between steps: it bounds the time to recover or take over, and keeps the lock.
constexpr absl::Duration kLongestWait = absl::Seconds(1);
constexpr absl::Duration kFirstRetry = absl::Milliseconds(50);
constexpr absl::Duration kComplainEvery = absl::Minutes(5);
constexpr int kStalledAfterSteps = 3;

}  // namespace

Deliverer::Deliverer(NamedDestination target, std::int32_t lock_key, const Database& database,
                     AlertFeed& feed, Metrics& metrics)
    : target_(std::move(target)),
      lock_key_(lock_key),
      session_(database),
      feed_(feed),
      delivered_(metrics.Counter("alerts_delivered_total", "Alerts that a destination has taken.",
                                 {{"destination", target_.name}})),
      dropped_(metrics.Counter("alerts_dropped_total", "Alerts in requests refused for good.",
                               {{"destination", target_.name}})),
      failures_(metrics.Counter("delivery_failures_total", "Requests that failed.",
                                {{"destination", target_.name}})),
      pending_(metrics.Gauge("alerts_pending", "Alerts that wait for a destination.",
                             {{"destination", target_.name}})),
      thread_([this](const std::stop_token& stop) { Loop(stop); }) {}

void Deliverer::Loop(const std::stop_token& stop) {
  while (true) {
    const bool stopping = stop.stop_requested();
    const std::uint64_t rings = feed_.bell().rings();
    Next next{kLongestWait};
    NoteOutcome(session_.Run([&](Sql& sql) { next = Step(sql); }));
    if (next.after <= absl::ZeroDuration()) continue;
    if (stopping) return;
    const absl::Duration wait = std::min(next.after, kLongestWait);
    next.or_on_new_alerts ? feed_.bell().Wait(rings, wait, stop) : Pause(wait, stop);
  }
}

void Deliverer::NoteOutcome(const absl::Status& status) {
  failed_steps_ = status.ok() ? 0 : failed_steps_ + 1;
  const bool stalled = failed_steps_ >= kStalledAfterSteps;
  if (stalled_.exchange(stalled) == stalled) return;
  if (stalled) {
    spdlog::error("delivery to {} has stopped: {}", target_.name, std::string(status.message()));
  } else {
    spdlog::info("delivery to {} has resumed", target_.name);
  }
}

// Follow-ups are stored on the wall clock, since another aggregator may carry them out.
void Deliverer::FollowClock(Sql& sql, bool ours) {
  const absl::Duration wall_ahead = absl::Now() - SteadyNow();
  const absl::Duration set_back = wall_ahead_ - wall_ahead;
  if (ours && set_back > kLongestWait) HastenFollowUps(sql, target_.name, set_back);
  wall_ahead_ = wall_ahead;
}

Deliverer::Next Deliverer::Step(Sql& sql) {
  SaveUnsaved(sql);
  const bool ours = sql.TryLock(lock_key_);
  const std::int64_t delivered = LastDelivered(sql, target_.name);
  const std::int64_t latest = ReadCounters(sql).last_alert;
  pending_.Set(static_cast<double>(latest - delivered));
  FollowClock(sql, ours);
  if (!ours) return {kLongestWait};
  const DeliveryContext context{sql, feed_, target_.name, absl::Now()};
  if (const absl::Time now = SteadyNow(); now < not_before_) return {not_before_ - now};

  if (delivered < latest) return DeliverSome(context, delivered, latest);

  const std::optional<FollowUp> next = NextFollowUp(sql, target_.name);
  if (!next) return {kLongestWait, true};
  if (context.now < next->due_at) return {next->due_at - context.now, true};
  DeliveryStep step;
  try {
    step = target_.destination->Continue(*next, context);
  } catch (const DamagedData& error) {
    spdlog::error("a follow-up for {} is given up: {}", target_.name, error.what());
  }
  DeliveryProgress progress{delivered, delivered};
  if (step.follow_ups.empty()) progress.finished_follow_up = next->id;
  return Conclude(sql, std::move(step), std::move(progress));
}

Deliverer::Next Deliverer::DeliverSome(const DeliveryContext& context, std::int64_t delivered,
                                       std::int64_t latest) {
  const AlertPage page =
      feed_.Read(context.sql, {.after = delivered, .last = latest, .with_notices = true});
  if (page.alerts.empty()) return Conclude(context.sql, {}, {delivered, page.last});
  const auto notice = std::ranges::find_if(
      page.alerts, [](const StoredAlert& stored) { return stored.notice != Notice::kNone; });
  if (notice == page.alerts.begin()) {
    return Conclude(context.sql, {.follow_ups = target_.destination->Note(*notice, context)},
                    {delivered, notice->number});
  }
  DeliveryStep step = target_.destination->Deliver({page.alerts.begin(), notice}, context);
  const std::int64_t reached = step.handled > 0 ? page.alerts[step.handled - 1].number : delivered;
  return Conclude(context.sql, std::move(step), {delivered, reached});
}

Deliverer::Next Deliverer::Conclude(Sql& sql, DeliveryStep step, DeliveryProgress progress) {
  const absl::Time now = SteadyNow();
  not_before_ = now + step.rest;
  if (!step.error.empty()) failures_.Increment();
  if (step.retry) {
    const absl::Duration backoff = kFirstRetry * (1 << std::min(failures_in_a_row_++, 5));
    not_before_ = std::max(not_before_, now + std::min(backoff, kLongestWait));
    if (now - complained_at_ > kComplainEvery) {
      complained_at_ = now;
      spdlog::warn("cannot deliver to {}: {}; trying again", target_.name, step.error);
    }
    return {};
  }

  if (!step.error.empty()) {
    spdlog::error("{} refused a request for good: {}", target_.name, step.error);
  } else if (failures_in_a_row_ > 0) {
    spdlog::info("delivery to {} has resumed", target_.name);
  }
  failures_in_a_row_ = 0;
  complained_at_ = absl::InfinitePast();
  (step.error.empty() ? delivered_ : dropped_).Increment(static_cast<double>(step.handled));
  progress.follow_ups = std::move(step.follow_ups);
  unsaved_ = std::move(progress);
  SaveUnsaved(sql);
  return {};
}

void Deliverer::SaveUnsaved(Sql& sql) {
  if (unsaved_) SaveProgress(sql, target_.name, *unsaved_);
  unsaved_.reset();
}

}  // namespace firstfault
