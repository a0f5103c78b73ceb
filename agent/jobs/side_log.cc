#include "agent/jobs/side_log.h"

#include <spdlog/spdlog.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>

#include "agent/read/fed_log.h"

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
