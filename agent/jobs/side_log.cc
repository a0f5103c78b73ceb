#include "agent/jobs/side_log.h"

#include <spdlog/spdlog.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>

#include "agent/read/fed_log.h"
#include "model/own_evidence.h"

namespace firstfault {

std::vector<v1::Observation> DecodeSideLog(const Reader& reader, const v1::LogIdentity& identity,
                                           const std::string& path, std::span<const SideLine> lines,
                                           std::uint32_t revision) {
  FedLog log(reader, identity, {path});
  for (const SideLine& line : lines) log.Feed(0, line.text, line.arrival, absl::UnixEpoch());
  log.Finish(absl::UnixEpoch());
  std::vector<v1::Observation> observations = log.TakeObservations();
  std::erase_if(observations, [](const v1::Observation& it) { return it.has_work(); });
  for (v1::Observation& observation : observations) {
    observation.set_progress(observation.progress() + (std::uint64_t{revision} << 32));
    for (v1::Evidence& evidence : *observation.mutable_evidence()) {
      const std::size_t index = evidence.seen().line() - 1;
      if (index < lines.size() && lines[index].number != 0)
        evidence.mutable_seen()->set_line(lines[index].number);
    }
  }
  return observations;
}

std::vector<v1::Observation> DecodeRemark(const Reader& reader, const v1::Observation& about,
                                          std::string_view name, const std::string& line,
                                          absl::Time now) {
  v1::LogIdentity identity;
  *identity.mutable_stream() = about.stream();
  *identity.mutable_labels() = about.labels();
  const SideLine side{line, {.read_at = now}};
  std::vector<v1::Observation> found =
      DecodeSideLog(reader, identity, "the agent on " + reader.host, {&side, 1});
  for (v1::Observation& observation : found) {
    *observation.mutable_stream() = about.stream();
    *observation.mutable_writer() = about.writer();
    if (about.has_speaker()) observation.set_speaker(about.speaker());
    observation.set_from_stderr(about.from_stderr());
    observation.set_source(std::string(kAgentsSource).append(name));
    observation.set_progress(absl::ToUnixMillis(now));
  }
  return found;
}

std::string ReadNote(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void WriteNote(const std::string& path, const std::string& bytes) {
  static bool failing = false;
  const std::string draft = path + ".new";
  const bool written =
      static_cast<bool>(std::ofstream(draft, std::ios::binary) << bytes << std::flush) &&
      std::rename(draft.c_str(), path.c_str()) == 0;
  if (!written && !failing) spdlog::warn("cannot write {}: {}", path, std::strerror(errno));
  failing = !written;
}

}  // namespace firstfault
