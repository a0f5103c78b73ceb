#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "firstfault/v1/model.pb.h"

namespace firstfault {

// Relates each observation to the work of the file that it came from. The observations must outlive
// it.
class WorkIndex {
 public:
  // One log in one run: the log, launch, generation, and the scheduler's and launcher's restarts.
  using LogRun =
      std::tuple<std::string_view, std::string_view, std::string_view, std::int64_t, std::int64_t>;

  explicit WorkIndex(std::span<const v1::Observation> observations);

  // The same for a generation's evidence and for its work.
  std::string_view GenerationOf(const v1::Observation& part) const;
  LogRun LogRunOf(const v1::Observation& part) const;
  // That of the part's own file and section, or of a later section. Null if there is none.
  const v1::Observation* WorkOf(const v1::Observation& part,
                                std::uint32_t sections_later = 0) const;
  // False for a saved stdout whose stderr shows restarts, since its steps may be any attempt's.
  bool IsPlaced(const v1::Observation& work) const;

 private:
  using File = std::tuple<LogRun, std::uint32_t, bool>;

  // By log and the name that work goes by.
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, std::string_view> generations_;
  absl::flat_hash_map<File, const v1::Observation*> works_;
  absl::flat_hash_map<LogRun, std::uint32_t> last_sections_;
};

}  // namespace firstfault
