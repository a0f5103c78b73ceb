#include "report/analyze/attempts.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "model/evidence.h"
#include "report/analyze/order.h"

namespace firstfault {
namespace {

// Failures further apart than this belong to different attempts.
constexpr absl::Duration kFailureWindow = absl::Minutes(5);
// Victims can wait out a long collective timeout, and a file's modification time can be as late.
constexpr absl::Duration kLooseWindow = absl::Minutes(65);

using Restarts = std::optional<std::uint32_t>;
using Generation = std::tuple<std::string_view, std::string_view, std::uint32_t>;
// A path, and the host that read it.
using PathOnHost = std::pair<std::string_view, std::string_view>;

// One log's share of one run.
struct Piece {
  const v1::StreamKey* key = nullptr;
  Restarts scheduler_restart;
  Restarts launcher_restart;
  absl::Time time = absl::InfiniteFuture();
  bool precise = false;
  bool failed = false;
  // When it first met a failure, of any kind, that it did not survive.
  std::optional<absl::Time> died_at;
  std::string_view reader;
  std::vector<std::uint32_t> ranks;
  // The workers that a launcher said had failed, and those that its last summary lists.
  std::vector<std::uint32_t> ended_pids;
  std::vector<std::uint32_t> summed_up_pids;
  // The earlier piece that it is the rest of.
  const Piece* rest_of = nullptr;
  std::size_t attempt = 0;

  Generation generation() const {
    return {key->run().launch(), key->run().generation(), key->run().restart_in_log()};
  }
  // A log on a host's own disk is named by its path, a newline and the identity of its folder.
  PathOnHost place() const {
    const std::string_view log = key->log();
    return {log.substr(0, log.rfind('\n')), reader};
  }
  bool counted() const { return launcher_restart.has_value(); }
};

struct Attempt {
  Restarts scheduler_restart;
  Restarts launcher_restart;
  absl::Time first = absl::InfiniteFuture();
  absl::Time last = absl::InfinitePast();
  bool precise = false;
  std::optional<absl::Time> died_at;
  absl::flat_hash_map<std::string_view, Generation> logs;
  absl::flat_hash_map<PathOnHost, std::string_view> log_at;
  absl::flat_hash_map<std::uint32_t, std::string_view> launch_of_rank;
  absl::flat_hash_set<std::string_view> launches;
};

bool Differ(Restarts a, Restarts b) { return a && b && *a != *b; }

void AddToPiece(const v1::Observation& observation, Piece& piece) {
  const v1::Run& run = observation.stream().run();
  piece.key = &observation.stream();
  if (run.has_scheduler_restart()) piece.scheduler_restart = run.scheduler_restart();
  if (run.has_launcher_restart()) piece.launcher_restart = run.launcher_restart();
  for (const std::string& reader : observation.readers()) {
    piece.reader = std::max<std::string_view>(piece.reader, reader);
  }
  if (observation.writer().has_rank()) piece.ranks.push_back(observation.writer().rank());
  if (observation.has_speaker()) piece.ranks.push_back(observation.speaker());
  const auto died = [&](const v1::Sighting& seen) {
    if (RoughTime(seen) < piece.died_at.value_or(absl::InfiniteFuture()))
      piece.died_at = RoughTime(seen);
  };
  for (const v1::Finding& finding : observation.asserts()) died(finding.seen());
  for (const v1::Evidence& evidence : observation.evidence()) {
    if (evidence.role() == v1::Evidence::FAILURE && TellsOfEnd(evidence) && !IsSurvived(evidence))
      died(evidence.seen());
    if (evidence.row() == kWorkerExitRow && evidence.has_pid())
      (IsFirstWord(evidence) ? piece.ended_pids : piece.summed_up_pids).push_back(evidence.pid());
  }

  // A warning or a caught exception may be days older than the failure, so it dates a piece only
  // if nothing else does.
  const bool failed = HasFailure(observation);
  if (failed && !piece.failed) piece.time = absl::InfiniteFuture();
  if (!failed && piece.failed) return;
  piece.failed = failed;
  const auto date = [&](const v1::Sighting& seen) {
    const absl::Time time = RoughTime(seen);
    const bool precise = PreciseTime(seen).has_value();
    if (std::pair(time, !precise) >= std::pair(piece.time, !piece.precise)) return;
    piece.time = time;
    piece.precise = precise;
  };
  if (!failed && std::ranges::none_of(observation.evidence(), &v1::Evidence::has_error))
    return ForEachSighting(observation, date);
  for (const v1::Finding& finding : observation.asserts()) date(finding.seen());
  for (const v1::Evidence& evidence : observation.evidence()) {
    if (evidence.has_error()) date(evidence.seen());
  }
}

// As torchrun gives up, it flushes the steps that it had buffered, which look like a restart. Its
// summary then lists the very worker that had failed before them.
bool IsRestOf(const Piece& piece, const Piece& before) {
  if (before.ended_pids.empty() || piece.summed_up_pids.empty()) return false;
  const absl::flat_hash_set<std::uint32_t> listed(piece.summed_up_pids.begin(),
                                                  piece.summed_up_pids.end());
  const absl::flat_hash_set<std::uint32_t> again(piece.ended_pids.begin(), piece.ended_pids.end());
  // A container that starts again gives out the same pids.
  return std::ranges::any_of(before.ended_pids, [&](std::uint32_t pid) {
    return listed.contains(pid) && !again.contains(pid);
  });
}

// Takes in what the pieces of one file show by their order.
void RelateWithinLogs(std::vector<Piece>& pieces) {
  const auto file = [](const Piece* piece) {
    const v1::Run& run = piece->key->run();
    return std::tie(piece->key->log(), run.launch(), run.generation(), piece->scheduler_restart,
                    piece->launcher_restart);
  };
  const auto restart = [](const Piece* piece) { return piece->key->run().restart_in_log(); };
  const auto restarted = [&](const Piece& piece) { return restart(&piece) > 0; };
  if (std::ranges::none_of(pieces, restarted)) return;
  std::vector<Piece*> order;
  order.reserve(pieces.size());
  for (Piece& piece : pieces) order.push_back(&piece);
  std::ranges::sort(order, std::greater(),
                    [&](const Piece* piece) { return std::pair(file(piece), restart(piece)); });
  for (std::size_t i = 1; i < order.size(); ++i) {
    Piece& later = *order[i - 1];
    Piece& earlier = *order[i];
    if (file(&later) != file(&earlier)) continue;
    if (restart(&later) == restart(&earlier) + 1 && IsRestOf(later, earlier))
      later.rest_of = &earlier;
    // The times at which text was read and written come from two clocks, and may cross.
    if (earlier.failed && later.failed) earlier.time = std::min(earlier.time, later.time);
  }
}

bool HasAnotherGeneration(const Attempt& attempt, const Piece& piece) {
  const auto log = attempt.logs.find(piece.key->log());
  return log != attempt.logs.end() && log->second != piece.generation();
}

bool Conflicts(const Piece& piece, const Attempt& attempt) {
  if (Differ(piece.scheduler_restart, attempt.scheduler_restart) ||
      Differ(piece.launcher_restart, attempt.launcher_restart)) {
    return true;
  }
  if (HasAnotherGeneration(attempt, piece)) return true;
  // The log's folder was deleted and made again.
  const auto at_place = attempt.log_at.find(piece.place());
  if (at_place != attempt.log_at.end() && at_place->second != piece.key->log()) return true;
  const std::string& launch = piece.key->run().launch();
  return !launch.empty() && std::ranges::any_of(piece.ranks, [&](std::uint32_t rank) {
    const auto other = attempt.launch_of_rank.find(rank);
    return other != attempt.launch_of_rank.end() && other->second != launch;
  });
}

// Zero where the attempt's span covers the piece, or where no time can tell.
absl::Duration Distance(const Piece& piece, const Attempt& attempt) {
  if (piece.time == absl::InfiniteFuture() || attempt.first > attempt.last) return {};
  return std::max({attempt.first - piece.time, piece.time - attempt.last, absl::ZeroDuration()});
}

bool TooFarApart(const Piece& piece, const Attempt& attempt) {
  // Only failures start attempts by time: the rest is placed after them, in the nearest one.
  if (attempt.launches.contains(piece.key->run().launch())) return false;
  if (piece.scheduler_restart && attempt.scheduler_restart) return false;
  if (!piece.failed) {
    return piece.died_at && attempt.died_at &&
           absl::AbsDuration(*piece.died_at - *attempt.died_at) > kLooseWindow;
  }
  return Distance(piece, attempt) >
         (piece.precise && attempt.precise ? kFailureWindow : kLooseWindow);
}

// Lower is better.
auto Fit(const Piece& piece, const Attempt& attempt) {
  const bool same_launch = attempt.launches.contains(piece.key->run().launch());
  if (!piece.precise && !attempt.precise) {
    const bool far = Distance(piece, attempt) > kLooseWindow;
    return std::tuple(!same_launch, far, absl::ZeroDuration());
  }
  // A victim follows its cause, give or take the logs' buffering.
  const bool before_cause = piece.time < attempt.first - absl::Minutes(1);
  const absl::Duration distance = Distance(piece, attempt);
  return std::tuple(!same_launch, before_cause || distance > kLooseWindow, distance);
}

void Join(const Piece& piece, Attempt& attempt) {
  if (piece.scheduler_restart) attempt.scheduler_restart = piece.scheduler_restart;
  if (piece.launcher_restart) attempt.launcher_restart = piece.launcher_restart;
  if (!attempt.died_at) attempt.died_at = piece.died_at;
  const bool dates_it = piece.failed || attempt.first > attempt.last;
  if (dates_it && piece.time != absl::InfiniteFuture()) {
    attempt.first = std::min(attempt.first, piece.time);
    attempt.last = std::max(attempt.last, piece.time);
    attempt.precise |= piece.precise;
  }
  attempt.logs.emplace(piece.key->log(), piece.generation());
  if (piece.place().first != piece.key->log())
    attempt.log_at.emplace(piece.place(), piece.key->log());
  const std::string& launch = piece.key->run().launch();
  if (launch.empty()) return;
  attempt.launches.emplace(launch);
  for (const std::uint32_t rank : piece.ranks) attempt.launch_of_rank.emplace(rank, launch);
}

std::vector<Attempt> Group(std::vector<Piece>& pieces) {
  const auto key = [](const Piece* piece) {
    // With no precise time, a log's restarts pair up with the attempts by position, failed or not.
    const bool follows = piece->precise && !piece->failed;
    return std::tuple(!piece->counted(), follows, piece->scheduler_restart, piece->launcher_restart,
                      piece->precise ? 0 : piece->key->run().restart_in_log(), !piece->failed,
                      piece->time, piece->key->run().restart_in_log(),
                      std::string_view(piece->key->log()), piece->generation());
  };
  // Making each key once spares the sort a cache miss in every comparison.
  std::vector<std::pair<decltype(key(nullptr)), Piece*>> order;
  order.reserve(pieces.size());
  for (Piece& piece : pieces) {
    if (piece.rest_of == nullptr) order.emplace_back(key(&piece), &piece);
  }
  std::ranges::sort(order, {}, [](const auto& keyed) -> auto& { return keyed.first; });

  std::vector<Attempt> attempts;
  // A crash loop has thousands of attempts, so a piece is not tried against those that it cannot
  // join: those of another restart count, and the first so many, which hold its log already.
  absl::flat_hash_map<std::uint32_t, std::vector<std::size_t>> by_restart;
  absl::flat_hash_map<std::string_view, std::size_t> taken;
  for (Piece* piece : order | std::views::values) {
    const std::size_t none = attempts.size();
    std::size_t best = none;
    const auto consider = [&](std::size_t i) {
      const Attempt& attempt = attempts[i];
      // A log's attempts come in the order of its generations.
      if (piece->failed && attempt.first < piece->time && HasAnotherGeneration(attempt, *piece)) {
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
      std::size_t& first = taken[piece->key->log()];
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

template <class Entry>
void OutlineTime(const Entry& from, Entry& into) {
  *into.mutable_seen() = from.seen();
  into.mutable_seen()->clear_path();
}

}  // namespace

v1::Observation Outline(const v1::Observation& from) {
  v1::Observation into;
  *into.mutable_stream() = from.stream();
  *into.mutable_writer() = from.writer();
  *into.mutable_readers() = from.readers();
  if (from.has_speaker()) into.set_speaker(from.speaker());
  for (const v1::Finding& finding : from.asserts()) OutlineTime(finding, *into.add_asserts());
  for (const v1::Finding& finding : from.warnings()) OutlineTime(finding, *into.add_warnings());
  for (const v1::Evidence& evidence : from.evidence()) {
    v1::Evidence& outline = *into.add_evidence();
    OutlineTime(evidence, outline);
    if (TellsOfEnd(evidence) && !IsSurvived(evidence)) outline.set_role(evidence.role());
    if (evidence.has_error()) outline.set_error(evidence.error());
    if (evidence.row() != kWorkerExitRow) continue;
    outline.set_row(evidence.row());
    if (evidence.has_pid()) outline.set_pid(evidence.pid());
    if (evidence.has_host()) outline.set_host(evidence.host());
  }
  return into;
}

std::vector<std::uint32_t> NumberAttempts(std::span<const v1::Observation> observations) {
  using PieceKey = std::tuple<std::string_view, Generation, std::int64_t, std::int64_t>;
  absl::flat_hash_map<PieceKey, std::uint32_t> index;
  index.reserve(observations.size());
  std::vector<Piece> pieces;
  pieces.reserve(observations.size());
  std::vector<std::uint32_t> result;
  result.reserve(observations.size());
  for (const v1::Observation& observation : observations) {
    const v1::Run& run = observation.stream().run();
    const PieceKey key{observation.stream().log(),
                       {run.launch(), run.generation(), run.restart_in_log()},
                       run.has_scheduler_restart() ? std::int64_t{run.scheduler_restart()} : -1,
                       run.has_launcher_restart() ? std::int64_t{run.launcher_restart()} : -1};
    const auto [entry, added] = index.try_emplace(key, pieces.size());
    if (added) pieces.emplace_back();
    AddToPiece(observation, pieces[entry->second]);
    result.push_back(entry->second);
  }
  RelateWithinLogs(pieces);
  const std::vector<std::uint32_t> numbers = Number(Group(pieces));
  for (std::uint32_t& entry : result) {
    const Piece* piece = &pieces[entry];
    while (piece->rest_of != nullptr) piece = piece->rest_of;
    entry = numbers[piece->attempt];
  }
  return result;
}

}  // namespace firstfault
