#include "report/attempts/work_index.h"

#include <algorithm>

#include "model/evidence.h"
#include "model/own_evidence.h"

namespace firstfault {

WorkIndex::WorkIndex(std::span<const v1::Observation> observations) {
  for (const v1::Observation& part : observations) {
    const std::string_view own = part.stream().run().generation();
    for (const std::string_view other : part.other_generation_names()) {
      const std::string_view name = part.has_work() ? other : own;
      std::string_view& known =
          generations_.try_emplace({part.stream().log(), part.has_work() ? own : other}, name)
              .first->second;
      known = std::min(known, name);
    }
  }
  for (const v1::Observation& part : observations) {
    const std::uint32_t section = part.stream().run().restart_in_log();
    if (section > 0 && !IsBlank(part)) {
      std::uint32_t& last = last_sections_[LogRunOf(part)];
      last = std::max(last, section);
    }
    if (!part.has_work()) continue;
    // Two agents may have given one generation's work two names.
    const auto key = [](const v1::Observation* it) {
      return std::pair(it->progress(), std::string_view(it->stream().run().generation()));
    };
    const v1::Observation*& known = works_[{LogRunOf(part), section, part.from_stderr()}];
    if (known == nullptr || key(known) < key(&part)) known = &part;
  }
}

std::string_view WorkIndex::GenerationOf(const v1::Observation& part) const {
  const std::string_view own = part.stream().run().generation();
  // What an agent adds to a stream's work goes by that work's name.
  if (!part.has_work() && !part.source().starts_with(kAgentsSource)) return own;
  const auto named = generations_.find({part.stream().log(), own});
  return named == generations_.end() ? own : named->second;
}

WorkIndex::LogRun WorkIndex::LogRunOf(const v1::Observation& part) const {
  const v1::Run& run = part.stream().run();
  return {part.stream().log(), run.launch(), GenerationOf(part),
          run.has_scheduler_restart() ? std::int64_t{run.scheduler_restart()} : -1,
          run.has_launcher_restart() ? std::int64_t{run.launcher_restart()} : -1};
}

const v1::Observation* WorkIndex::WorkOf(const v1::Observation& part,
                                         std::uint32_t sections_later) const {
  if (works_.empty()) return nullptr;
  const auto found = works_.find(
      {LogRunOf(part), part.stream().run().restart_in_log() + sections_later, part.from_stderr()});
  return found == works_.end() ? nullptr : found->second;
}

bool WorkIndex::IsPlaced(const v1::Observation& work) const {
  if (WorkOf(work) != &work) return false;
  const auto last = last_sections_.find(LogRunOf(work));
  return work.work().ended() || last == last_sections_.end() ||
         last->second <= work.stream().run().restart_in_log();
}

}  // namespace firstfault
