#pragma once

#include <span>
#include <string>
#include <vector>

#include "agent/read/reader.h"
#include "decoder/lines/cursor.h"

namespace firstfault {

// A line about a job that is not in the job's own output.
struct SideLine {
  // With its newline.
  std::string text;
  Arrival arrival;
  // In the file that it came from, if any.
  std::uint32_t number = 0;
};

// Decodes a few such lines as the whole of the log that `identity` names. A call with more lines,
// or with a higher `revision`, supersedes the last.
std::vector<v1::Observation> DecodeSideLog(const Reader& reader, const v1::LogIdentity& identity,
                                           const std::string& path, std::span<const SideLine> lines,
                                           std::uint32_t revision = 0);

// The same for one line that is about the stream and speaker of `about`, and so belongs to their
// attempt. It supersedes any earlier one of that `name`.
std::vector<v1::Observation> DecodeRemark(const Reader& reader, const v1::Observation& about,
                                          std::string_view name, const std::string& line,
                                          absl::Time now);

// Small files in the state folder. Reading gives "" if there is none, and writing warns.
std::string ReadNote(const std::string& path);
void WriteNote(const std::string& path, const std::string& bytes);

}  // namespace firstfault
