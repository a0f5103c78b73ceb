#include "tests/device/program_run.h"

#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <sstream>
#include <system_error>
#include <utility>

#include "tests/device/scenario_sizes.h"

namespace firstfault {

std::vector<std::string> Decoded::Outcomes() const {
  std::vector<std::string> outcomes;
  outcomes.reserve(records.size());
  for (const DeviceRecord& record : records) {
    outcomes.push_back((record.fatal ? "fatal: " : "warning: ") +
                       RenderDeviceMessage(sites.at(record.site_token).format, record.values));
  }
  return outcomes;
}

Decoded Decode(std::string text) {
  Decoded decoded;
  std::istringstream stream(text);
  decoded.text = std::move(text);
  for (std::string line; std::getline(stream, line);) {
    decoded.lines.push_back(line);
    const size_t tag = line.find(kDeviceLineTag);
    if (tag == std::string::npos) continue;
    const DeviceLine parsed = ParseDeviceLine(std::string_view(line).substr(tag));
    if (tag + parsed.consumed != line.size()) {
      ++decoded.unreadable_lines;
    } else if (const auto* site = std::get_if<DeviceSite>(&parsed.content)) {
      decoded.sites[site->token] = *site;
      ++decoded.site_lines;
    } else if (const auto* launch = std::get_if<DeviceLaunch>(&parsed.content)) {
      decoded.launches[launch->token] = *launch;
    } else if (const auto* record = std::get_if<DeviceRecord>(&parsed.content)) {
      decoded.records.push_back(*record);
    }
  }
  return decoded;
}

ProgramRun RunProgram(std::string_view command, std::string_view environment) {
  using Clock = std::chrono::steady_clock;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::string script = "exec env -u FIRSTFAULT_CHECKS " + std::string(environment) + " '" +
                             folder.string() + "'/" + std::string(command) + " 2>&1";
  FILE* output = popen(script.c_str(), "r");
  if (output == nullptr) throw std::system_error(errno, std::generic_category(), script);
  std::string text;
  std::optional<Clock::time_point> record_read;
  Clock::time_point result_read;
  char buffer[4096];
  while (std::fgets(buffer, sizeof(buffer), output) != nullptr) {
    const std::string_view line = buffer;
    if (!record_read && line.starts_with(FIRSTFAULT_LINE_START "fatal")) record_read = Clock::now();
    if (line.starts_with("result ")) result_read = Clock::now();
    text += line;
  }
  const int status = pclose(output);

  ProgramRun run;
  static_cast<Decoded&>(run) = Decode(std::move(text));
  run.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  if (const size_t at = run.text.rfind("result cuda"); at != std::string::npos) {
    std::string word;
    std::istringstream(run.text.substr(at, 100)) >> word >> run.result >> word >> run.milliseconds;
    if (record_read) {
      const std::chrono::duration<double, std::milli> lead = result_read - *record_read;
      run.record_milliseconds = run.milliseconds - lead.count();
    }
  }
  return run;
}

bool ValuesArrived(const Decoded& run) {
  return !run.records.empty() && run.unreadable_lines == 0 &&
         std::ranges::all_of(run.records, [&](const DeviceRecord& record) {
           const uint64_t row = kRows + record.block[0] * uint64_t{kThreads} + record.thread[0];
           return record.fatal && run.sites.contains(record.site_token) &&
                  record.values.size() == 2 && record.values[0].bits == row &&
                  record.values[1].bits == kRows;
         });
}

}  // namespace firstfault
