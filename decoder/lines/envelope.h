#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace firstfault {

// One record of a container runtime's log: Kubernetes' CRI format, or Docker's json-file.
struct ContainerRecord {
  std::string time;
  std::string text;
  bool is_stderr = false;
  // The line goes on in the next record of the same stream.
  bool partial = false;

  // With the time as an ordinary prefix.
  std::string AsLine() const { return time.empty() ? text : time + " " + text; }
};

std::optional<ContainerRecord> OpenEnvelope(std::string_view line);

// A record that goes on in the next is always read, since the split can fall inside any literal.
inline constexpr char kPartialCriRecord[] = "std(?:out|err) P ";
// It follows the text of every record of Docker's, which ends with an escaped newline if it is
// whole.
inline constexpr std::string_view kAfterDockerText = R"(","stream":"std)";

}  // namespace firstfault
