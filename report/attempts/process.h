#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "firstfault/v1/model.pb.h"
#include "report/words/wording.h"

// What the observations say about one process. Everything here points into the
// observations, so that a summary of 100,000 ranks copies only what it shows.
namespace firstfault {

// One site in one process, as its files and streams saw it.
struct SiteSightings {
  struct Part {
    const v1::Finding* finding;
    const v1::Observation* observation;
  };
  absl::InlinedVector<Part, 2> parts;  // Earliest first.

  const v1::Sighting& seen() const { return parts.front().finding->seen(); }
  // The part that names the site best.
  const v1::Finding& site() const;
};

struct Process {
  Identity identity;
  std::uint32_t attempt = 0;
  // It stands for whichever ranks of a shared stream printed its lines.
  bool shared = false;
  bool one_process_log = false;
  std::vector<const v1::Observation*> observations;

  std::vector<SiteSightings> asserts;
  std::vector<SiteSightings> warnings;
  // PyTorch's own assert for the input that the probe reported.
  const v1::Finding* probed_kernel = nullptr;
  absl::InlinedVector<const v1::Evidence*, 2> errors;  // The earliest of each kind.
  const v1::Evidence* exit = nullptr;
  // An error from a library that the stream's asserts explain, as the assert error that it is.
  std::shared_ptr<const v1::Evidence> promoted;

  // It had an assert or a GPU fault, but the job's steps went on.
  bool got_past_gpu_failure = false;

  // The verdict sets these two. The second is set only if the process has no GPU failure.
  bool at_fault = false;
  const v1::Evidence* other_failure = nullptr;

  const v1::Evidence* failure_error() const;
  bool failed() const { return !asserts.empty() || failure_error() != nullptr; }
  bool victim() const { return !failed() && !at_fault && !errors.empty(); }
  // Its first failure. Requires failed().
  const v1::Sighting& onset() const;

  // Copies for the report, with the process's identity.
  v1::Finding Describe(const SiteSightings& site) const;
  v1::HostError Describe(const v1::Evidence& evidence) const;
};

}  // namespace firstfault
