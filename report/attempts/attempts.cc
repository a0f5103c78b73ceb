#include "report/attempts/attempts.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "model/evidence.h"
#include "report/attempts/pieces.h"
#include "report/words/order.h"

namespace firstfault {
namespace {

using Restarts = LogPiece::Restarts;

struct Attempt {
  Restarts scheduler_restart;
  Restarts launcher_restart;
  absl::Time first = absl::InfiniteFuture();
  absl::Time last = absl::InfinitePast();
  bool precise = false;
  bool failed = false;
  bool gpu_failure = false;
  absl::flat_hash_map<std::string_view, LogPiece::Generation> logs;
  absl::flat_hash_map<LogPiece::PathOnHost, std::string_view> log_at;
  absl::flat_hash_map<std::uint32_t, std::string_view> launch_of_rank;
  absl::flat_hash_set<std::string_view> launches;
};

bool Differ(Restarts a, Restarts b) { return a && b && *a != *b; }

bool HasAnotherGeneration(const Attempt& attempt, const LogPiece& piece) {
  const auto log = attempt.logs.find(piece.log);
  return log != attempt.logs.end() && log->second != piece.generation;
}

bool Conflicts(const LogPiece& piece, const Attempt& attempt) {
  if (Differ(piece.scheduler_restart, attempt.scheduler_restart) ||
      Differ(piece.launcher_restart, attempt.launcher_restart)) {
    return true;
  }
  if (HasAnotherGeneration(attempt, piece)) return true;
  // Its work began only after the attempt had failed.
  const bool counts_agree = piece.counted() && attempt.launcher_restart;
  if (attempt.failed && attempt.precise && !counts_agree &&
      piece.began > attempt.last + kClearLead && !attempt.logs.contains(piece.log)) {
    return true;
  }
  // The log's folder was deleted and made again.
  const auto at_place = attempt.log_at.find(piece.place());
  if (at_place != attempt.log_at.end() && at_place->second != piece.log) return true;
  const std::string_view launch = std::get<0>(piece.generation);
  return !launch.empty() && std::ranges::any_of(piece.ranks, [&](std::uint32_t rank) {
    const auto other = attempt.launch_of_rank.find(rank);
    return other != attempt.launch_of_rank.end() && other->second != launch;
  });
}

// Zero where the attempt's span covers the piece, or where no time can tell.
absl::Duration Distance(const LogPiece& piece, const Attempt& attempt) {
  if (piece.time == absl::InfiniteFuture() || attempt.first > attempt.last) return {};
  return std::max({attempt.first - piece.time, piece.time - attempt.last, absl::ZeroDuration()});
}

bool TooFarApart(const LogPiece& piece, const Attempt& attempt) {
  // Only failures start attempts by time: the rest is placed after them, in the nearest one.
  if (!piece.failed() || attempt.launches.contains(std::get<0>(piece.generation))) return false;
  if (piece.scheduler_restart && attempt.scheduler_restart) return false;
  // It was at work already when the attempt failed.
  if (attempt.precise && piece.began && *piece.began < attempt.first && piece.time > attempt.first)
    return false;
  // Any other failure may be how a victim learns, much later, that its peer has gone.
  const bool close = piece.precise && attempt.precise && piece.gpu_failure && attempt.gpu_failure;
  return Distance(piece, attempt) > (close ? kFailureWindow : kLooseWindow);
}

// Lower is better.
auto Fit(const LogPiece& piece, const Attempt& attempt) {
  const bool same_launch = attempt.launches.contains(std::get<0>(piece.generation));
  if (!piece.precise && !attempt.precise) {
    const bool far = Distance(piece, attempt) > kLooseWindow;
    return std::tuple(!same_launch, far, absl::ZeroDuration());
  }
  // A victim follows its cause, give or take the logs' buffering.
  const bool before_cause = piece.time < attempt.first - absl::Minutes(1);
  const absl::Duration distance = Distance(piece, attempt);
  return std::tuple(!same_launch, before_cause || distance > kLooseWindow, distance);
}

void Join(const LogPiece& piece, Attempt& attempt) {
  if (piece.scheduler_restart) attempt.scheduler_restart = piece.scheduler_restart;
  if (piece.launcher_restart) attempt.launcher_restart = piece.launcher_restart;
  attempt.failed |= piece.failed();
  attempt.gpu_failure |= piece.gpu_failure;
  const bool dates_it = piece.failed() || attempt.first > attempt.last;
  if (dates_it && piece.time != absl::InfiniteFuture()) {
    attempt.first = std::min(attempt.first, piece.time);
    attempt.last = std::max(attempt.last, piece.time);
    attempt.precise |= piece.precise;
  }
  attempt.logs.emplace(piece.log, piece.generation);
  if (piece.place().first != piece.log) attempt.log_at.emplace(piece.place(), piece.log);
  const std::string_view launch = std::get<0>(piece.generation);
  if (launch.empty()) return;
  attempt.launches.emplace(launch);
  for (const std::uint32_t rank : piece.ranks) attempt.launch_of_rank.emplace(rank, launch);
}

std::vector<Attempt> Group(std::vector<LogPiece>& pieces) {
  const auto key = [](const LogPiece* piece) {
    // With no precise time, a log's restarts pair up with the attempts by position, failed or not.
    const bool follows = piece->precise && !piece->failed();
    return std::tuple(!piece->counted(), follows, piece->scheduler_restart, piece->launcher_restart,
                      piece->precise ? 0 : piece->section(), !piece->failed(), piece->time,
                      piece->section(), piece->log, piece->generation);
  };
  // Making each key once spares the sort a cache miss in every comparison.
  std::vector<std::pair<decltype(key(nullptr)), LogPiece*>> order;
  order.reserve(pieces.size());
  for (LogPiece& piece : pieces) {
    if (piece.rest_of == nullptr) order.emplace_back(key(&piece), &piece);
  }
  std::ranges::sort(order, {}, [](const auto& keyed) -> auto& { return keyed.first; });

  std::vector<Attempt> attempts;
  // A crash loop has thousands of attempts, so a piece is not tried against those that it cannot
  // join: those of another restart count, and the first so many, which hold its log already.
  absl::flat_hash_map<std::uint32_t, std::vector<std::size_t>> by_restart;
  absl::flat_hash_map<std::string_view, std::size_t> taken;
  for (LogPiece* piece : order | std::views::values) {
    const std::size_t none = attempts.size();
    std::size_t best = none;
    const auto consider = [&](std::size_t i) {
      const Attempt& attempt = attempts[i];
      // A log's attempts come in the order of its generations.
      if (piece->failed() && attempt.first < piece->time && HasAnotherGeneration(attempt, *piece)) {
        best = none;
      }
      if (Conflicts(*piece, attempt) || TooFarApart(*piece, attempt)) return;
      if (best == none || Fit(*piece, attempt) < Fit(*piece, attempts[best])) best = i;
    };
    if (piece->counted()) {
      std::vector<std::size_t>& same_count = by_restart[*piece->launcher_restart];
      std::ranges::for_each(same_count, consider);
      if (best == none) same_count.push_back(none);
    } else {
      std::size_t& first = taken[piece->log];
      while (first < none && HasAnotherGeneration(attempts[first], *piece)) ++first;
      for (std::size_t i = first; i < none; ++i) consider(i);
    }
    piece->attempt = best;
    if (best == none) attempts.emplace_back();
    Join(*piece, attempts[piece->attempt]);
  }
  return attempts;
}

std::vector<std::uint32_t> Number(const std::vector<Attempt>& attempts) {
  // Copying logs changes their modification times, so restart counts come before those.
  const bool precise = std::ranges::all_of(attempts, &Attempt::precise);
  std::vector<std::size_t> order(attempts.size());
  for (std::size_t i = 0; i < order.size(); ++i) order[i] = i;
  std::ranges::sort(order, {}, [&](std::size_t i) {
    const Attempt& attempt = attempts[i];
    return std::tuple(
        attempt.scheduler_restart.value_or(0), precise ? 0 : attempt.launcher_restart.value_or(0),
        absl::ToUnixSeconds(attempt.first), attempt.launcher_restart, attempt.first, i);
  });
  std::vector<std::uint32_t> numbers(attempts.size());
  std::uint32_t next = 0;
  for (const std::size_t i : order) {
    const Attempt& attempt = attempts[i];
    next = std::max(next,
                    attempt.scheduler_restart.value_or(0) + attempt.launcher_restart.value_or(0));
    numbers[i] = next++;
  }
  return numbers;
}

}  // namespace

v1::Observation Outline(const v1::Observation& from) {
  v1::Observation into = from;
  into.clear_labels();
  into.clear_last_lines();
  for (auto* findings : {into.mutable_asserts(), into.mutable_warnings()}) {
    for (v1::Finding& finding : *findings) {
      v1::Finding outline;
      outline.set_allocated_seen(finding.release_seen());
      finding = std::move(outline);
    }
  }
  for (v1::Evidence& evidence : *into.mutable_evidence()) {
    evidence.clear_text();
    evidence.clear_says();
    evidence.clear_advice();
    evidence.clear_context();
    evidence.clear_frame();
    evidence.clear_stack();
    evidence.clear_message();
    evidence.clear_traceback();
  }
  if (into.has_work()) {
    into.mutable_work()->clear_saves();
    for (v1::Stretch& stretch : *into.mutable_work()->mutable_stretches()) {
      stretch.clear_samples();
      stretch.clear_recent();
    }
  }
  ForEachMutableSighting(into, [](v1::Sighting& seen) { seen.clear_path(); });
  // Clearing a field does not free it, but a copy has only what is left.
  return v1::Observation(into);
}

std::vector<std::uint32_t> NumberAttempts(std::span<const v1::Observation> observations,
                                          const WorkIndex& works) {
  constexpr std::uint32_t kNoPiece = ~0U;
  absl::flat_hash_map<std::pair<WorkIndex::LogRun, std::uint32_t>, std::uint32_t> index;
  index.reserve(observations.size());
  std::vector<LogPiece> pieces;
  std::vector<std::uint32_t> result;
  result.reserve(observations.size());
  const auto key = [&](const v1::Observation& part) {
    return std::pair(works.LogRunOf(part), part.stream().run().restart_in_log());
  };
  for (const v1::Observation& part : observations) {
    result.push_back(kNoPiece);
    if (IsBlank(part)) continue;
    const auto [entry, added] = index.try_emplace(key(part), pieces.size());
    if (added) pieces.emplace_back();
    pieces[result.back() = entry->second].Add(part, works);
  }
  JoinSections(pieces);
  const std::vector<std::uint32_t> numbers = Number(Group(pieces));
  for (std::size_t i = 0; i < result.size(); ++i) {
    // A blank part may still say something of its writer.
    const auto other = result[i] == kNoPiece ? index.find(key(observations[i])) : index.end();
    if (other != index.end()) result[i] = other->second;
    const LogPiece* piece = result[i] == kNoPiece ? nullptr : &pieces[result[i]];
    while (piece != nullptr && piece->rest_of != nullptr) piece = piece->rest_of;
    result[i] = piece == nullptr ? kNoAttempt : numbers[piece->attempt];
  }
  return result;
}

}  // namespace firstfault
