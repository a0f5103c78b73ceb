// Prints a failure from the host, in the lines that a kernel's printf gives.

#ifndef FIRSTFAULT_INTERNAL_HOST_REPORT_H_
#define FIRSTFAULT_INTERNAL_HOST_REPORT_H_

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>

#include "firstfault/internal/launch_line.h"
#include "firstfault/internal/values.h"

namespace firstfault::internal {

using Report = Text<2 * kMaxLineBytes>;

inline void AddReadableValues(Report& report, const wire::Record& record) {
  const int count = wire::ValueCount(record.types);
  for (int i = 0; i < count; ++i) {
    const ValueType type = wire::TypeAt(record.types, i);
    char value[32];
    if (wire::IsFloating(type)) {
      std::snprintf(value, sizeof(value), ReadableConversion(type),
                    ReadableFloat(type, record.values[i]));
    } else {
      std::snprintf(value, sizeof(value), ReadableConversion(type),
                    static_cast<unsigned long long>(record.values[i]));
    }
    report.Add(i == 0 ? " (" : ", ");
    report.Add(value);
  }
  if (count != 0) report.Add(')');
}

// A null `site_text` or `launch` leaves that line out.
inline Report ReportOf(const char* site_text, uint32_t site_token, const LaunchLine* launch,
                       wire::Record record) {
  Report report;
  if (site_text != nullptr) {
    report.Add(site_text);
    AddReadableValues(report, record);
    report.Add('\n');
  }
  if (launch != nullptr) {
    record.launch_token = launch->token;
    report.Add(launch->text);
  }
  char payload[wire::kMaxPayloadLength + 1];
  wire::Encode(record, site_token, payload);
  report.Add((record.flags & wire::kFatalFlag) != 0 ? FIRSTFAULT_LINE_START "fatal "
                                                    : FIRSTFAULT_LINE_START "warning ");
  report.AddNumber(site_token, 16, 8);
  report.Add(' ');
  report.Add(payload);
  report.Add('\n');
  return report;
}

// Goes around stdio, whose lock a stuck thread may hold and whose buffer abort() discards.
inline void WriteToStdout(const Report& report) {
  for (uint32_t written = 0; written < report.size;) {
    const ssize_t count = write(STDOUT_FILENO, report.chars + written, report.size - written);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) written += static_cast<uint32_t>(count);
  }
}

}  // namespace firstfault::internal

#endif  // FIRSTFAULT_INTERNAL_HOST_REPORT_H_
