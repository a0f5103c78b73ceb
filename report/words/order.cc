#include "report/words/order.h"

#include "model/values.h"

namespace firstfault {
namespace {

absl::Time Corrected(const google::protobuf::Timestamp& time, const v1::ClockOffset& clock) {
  if (clock.ahead_seconds() == 0) return ToTime(time);
  return ToTime(time) - absl::Seconds(clock.ahead_seconds());
}

}  // namespace

std::optional<absl::Time> PreciseTime(const v1::Sighting& seen) {
  if (seen.has_printed_at() && !seen.zone_unknown())
    return Corrected(seen.printed_at(), seen.printer_clock());
  if (seen.has_read_at()) return Corrected(seen.read_at(), seen.reader_clock());
  return std::nullopt;
}

absl::Time RoughTime(const v1::Sighting& seen) {
  if (const std::optional<absl::Time> time = PreciseTime(seen)) return *time;
  return seen.has_written_by() ? ToTime(seen.written_by()) : absl::InfiniteFuture();
}

bool Earlier(const v1::Sighting& a, const v1::Sighting& b) {
  const auto key = [](const v1::Sighting& seen) {
    return std::tuple(PreciseTime(seen).value_or(absl::InfinitePast()),
                      std::string_view(seen.path()), seen.line());
  };
  return key(a) < key(b);
}

Clock ClockOf(std::span<const v1::Sighting* const> sightings) {
  const auto precise = [](const v1::Sighting* seen) { return PreciseTime(*seen).has_value(); };
  const auto local = [](const v1::Sighting* seen) { return seen->zone_unknown(); };
  const auto same_file = [&](const v1::Sighting* seen) {
    return seen->path() == sightings.front()->path();
  };
  if (std::ranges::all_of(sightings, local)) return Clock::kLocal;
  if (std::ranges::all_of(sightings, precise)) return Clock::kShared;
  if (std::ranges::all_of(sightings, same_file)) return Clock::kPosition;
  return std::ranges::any_of(sightings, precise) ? Clock::kRough : Clock::kNone;
}

absl::Time TimeOn(Clock clock, const v1::Sighting& seen) {
  if (clock == Clock::kLocal) return Corrected(seen.printed_at(), seen.printer_clock());
  if (clock == Clock::kShared || clock == Clock::kRough) return RoughTime(seen);
  return absl::UnixEpoch();
}

}  // namespace firstfault
