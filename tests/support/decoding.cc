#include "tests/support/decoding.h"

#include <algorithm>
#include <map>

#include "model/evidence.h"
#include "model/merge.h"
#include "report/build.h"

namespace firstfault::testing {

std::shared_ptr<const Grammar> DefaultGrammar() {
  static const std::shared_ptr<const Grammar> grammar = *Grammar::Create({});
  return grammar;
}

std::vector<v1::Observation> WithSources(std::vector<v1::Observation> snapshots) {
  for (v1::Observation& it : snapshots) it.set_source(it.has_work() ? "work" : "job.log");
  return snapshots;
}

std::vector<v1::Observation> Snapshots(std::string_view log, const Decoding& how) {
  auto decoder = std::make_unique<Decoder>(how.grammar, "job.log", how.path);
  std::vector<v1::Observation> snapshots;
  const auto take = [&] {
    std::ranges::move(WithSources(decoder->TakeChanges()), std::back_inserter(snapshots));
  };
  for (std::size_t at = 0; at < log.size();) {
    // A copy of its own, so that ASan sees any read past a piece's end.
    const std::string_view view = log.substr(at, how.next_size ? how.next_size() : log.size());
    const std::vector<char> piece(view.begin(), view.end());
    decoder->Feed({piece.data(), piece.size()}, {});
    at += piece.size();
    if (how.take_often) take();
    if (!how.restart_often) continue;
    decoder = std::make_unique<Decoder>(how.grammar, decoder->Save());
    const std::size_t end = at - decoder->unfinished_bytes();
    const std::size_t start = end - std::min(end, limits::kHistoryBytes);
    decoder->RecallHistory(log.substr(start, end - start));
  }
  decoder->Finish();
  take();
  return snapshots;
}

v1::JobReport ReportOn(std::string_view log, const Decoding& how) {
  return BuildReport("job", Merged(Snapshots(log, how)), {}, {});
}

std::vector<v1::Observation> Merged(const std::vector<v1::Observation>& snapshots) {
  std::map<std::string, v1::Observation> by_id;
  for (const v1::Observation& snapshot : snapshots) {
    Merge(snapshot, by_id.try_emplace(ObservationId(snapshot), snapshot).first->second);
  }
  std::vector<v1::Observation> merged;
  merged.reserve(by_id.size());
  for (auto& [id, observation] : by_id) merged.push_back(std::move(observation));
  return merged;
}

std::string TextOf(const std::vector<v1::Observation>& observations) {
  std::string text;
  for (v1::Observation observation : observations) {
    if (observation.has_work()) observation.clear_progress();
    if (!observation.has_work() || !IsBlank(observation))
      text += observation.DebugString() + "--\n";
  }
  return text;
}

}  // namespace firstfault::testing
