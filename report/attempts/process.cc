#include "report/attempts/process.h"

#include <algorithm>
#include <limits>

#include "model/evidence.h"
#include "report/attempts/writer.h"
#include "report/words/meanings.h"
#include "report/words/order.h"

namespace firstfault {
namespace {

constexpr int kLaterMessages = 3;
constexpr int kContextLines = 6;

// Files of one log hold different lines. Two logs of one process hold the same lines twice.
std::uint32_t CountLines(const SiteSightings& site) {
  std::uint64_t most = 0;
  for (const SiteSightings::Part& part : site.parts) {
    std::uint64_t lines = 0;
    for (const SiteSightings::Part& other : site.parts) {
      if (other.observation->stream().log() == part.observation->stream().log()) {
        lines += other.finding->lines();
      }
    }
    most = std::max(most, lines);
  }
  return std::min<std::uint64_t>(most, std::numeric_limits<std::uint32_t>::max());
}

void AddMessage(const std::string& message, v1::Finding& into) {
  const auto& later = into.later_messages();
  if (!into.has_message()) {
    into.set_message(message);
  } else if (message != into.message() && later.size() < kLaterMessages &&
             std::find(later.begin(), later.end(), message) == later.end()) {
    into.add_later_messages(message);
  }
}

void AddDetails(const v1::Finding& from, v1::Finding& into) {
  if (from.has_message()) AddMessage(from.message(), into);
  for (const std::string& message : from.later_messages()) AddMessage(message, into);
  if (from.threads() > into.threads()) into.set_threads(from.threads());
  if (from.has_token() && !into.has_token()) {
    into.set_token(from.token());
    into.set_dialect(from.dialect());
  }
  if (into.values().empty()) *into.mutable_values() = from.values();
  if (from.has_device() && !into.has_device()) into.set_device(from.device());
  if (from.has_gpu_time_ns() && !into.has_gpu_time_ns()) into.set_gpu_time_ns(from.gpu_time_ns());
  if (from.has_group()) into.set_group(from.group());
  if (from.has_launch() && !into.has_launch()) *into.mutable_launch() = from.launch();
}

// The step number is usually on stdout and the assert on stderr, so both files' lines are given.
template <class Evidence>
void AddContext(const google::protobuf::RepeatedPtrField<std::string>& lines, Evidence& into) {
  for (const std::string& line : lines) {
    const auto& context = into.context();
    if (context.size() < kContextLines &&
        std::find(context.begin(), context.end(), line) == context.end()) {
      into.add_context(line);
    }
  }
}

}  // namespace

const v1::Finding& SiteSightings::site() const {
  return *std::ranges::min(parts, {}, [](const Part& part) {
            return std::pair(!part.finding->has_file(), part.finding->printf_only());
          }).finding;
}

const v1::Evidence* Process::failure_error() const {
  const auto found = std::ranges::find_if(errors, [](auto* error) { return IsGpuFailure(*error); });
  return found == errors.end() ? nullptr : *found;
}

const v1::Sighting& Process::onset() const {
  const v1::Evidence* error = failure_error();
  if (asserts.empty()) return error->seen();
  const v1::Sighting& first = asserts.front().seen();
  const bool comparable = error != nullptr && error->seen().path() == first.path();
  return comparable && Earlier(error->seen(), first) ? error->seen() : first;
}

v1::Finding Process::Describe(const SiteSightings& site) const {
  v1::Finding finding = site.site();
  finding.clear_message();
  finding.clear_later_messages();
  finding.clear_context();
  *finding.mutable_seen() = site.seen();
  finding.set_lines(CountLines(site));
  for (const SiteSightings::Part& part : site.parts) AddDetails(*part.finding, finding);

  // By path, not by time, so that a live agent and an offline reading give the same lines.
  auto parts = site.parts;
  std::ranges::stable_sort(parts, {}, [](const auto& part) { return part.finding->seen().path(); });
  for (const SiteSightings::Part& part : parts) AddContext(part.finding->context(), finding);
  for (const v1::Observation* observation : observations) {
    AddContext(observation->last_lines(), finding);
  }

  const v1::Evidence* error = failure_error();
  if (error != nullptr && error->has_frame()) *finding.mutable_frame() = error->frame();
  SetIdentity(identity, finding);
  finding.set_attempt(attempt);
  if (finding.has_probe() && probed_kernel != nullptr) {
    const v1::Finding& kernel = *probed_kernel;
    finding.mutable_probe()->set_kernel(PlaceName(kernel));
    if (kernel.has_threads()) finding.set_threads(kernel.threads());
  }
  Explain(finding);
  return finding;
}

v1::HostError Process::Describe(const v1::Evidence& evidence) const {
  v1::HostError described = ToHostError(evidence);
  if (IsWorkerExit(evidence)) described.set_text(evidence.says() + ", says the launcher");
  if (asserts.empty() && IsGpuFailure(evidence)) {
    for (const v1::Observation* observation : observations) {
      AddContext(observation->last_lines(), described);
    }
  }
  SetIdentity(identity, described);
  described.set_attempt(attempt);
  return described;
}

}  // namespace firstfault
