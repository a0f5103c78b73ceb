#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "firstfault/v1/state.pb.h"

// The lines of a traceback, as Python, IPython and rich print them.
namespace firstfault {

inline constexpr char kTracebackStart[] = "Traceback (most recent call last)";
// What opens the other records of several lines: PyTorch's report of asserts, and torchrun's
// summary.
inline constexpr char kAssertionReportStart[] = "GPU assertion failure message = ";
inline constexpr char kSummaryStart[] = "ChildFailedError:";
inline constexpr char kRootCause[] = "Root Cause (first observed failure):";

// A line before a traceback that says what it is.
struct Herald {
  std::string_view text;
  std::optional<v1::Evidence::Severity> severity;
  v1::OpenBlock::Chain chain = v1::OpenBlock::CHAIN_UNSPECIFIED;
};
std::span<const Herald> Heralds();
const Herald* FindHerald(std::string_view text);

// Removes what a logger puts before every line, given what it put before the first.
std::string_view WithoutLead(std::string_view text, std::string_view lead);
// A frame or its source.
bool IsTracebackBody(std::string_view text);
bool IsExceptionLine(std::string_view text);

// It points into the line. Most frames give way to a later one, and are never copied.
struct FrameText {
  std::string_view file;
  std::uint32_t line;
  std::string_view function;

  void CopyTo(v1::Frame& frame) const;
};
std::optional<FrameText> ParseFrame(std::string_view text);
// The code on the line under a frame, or nothing if that line shows other code or only carets.
std::optional<std::string_view> SourceIn(std::string_view text);
// Keeps the outermost and the innermost few. One frame with no line stands for those between.
void AppendFrame(const FrameText& frame, google::protobuf::RepeatedPtrField<v1::Frame>& frames);
// A quick test, which turns away source lines and most frames of libraries.
bool MayBeOwnFrame(std::string_view text);
bool IsLibrary(const FrameText& frame);
// A traceback starts where its exception was caught, so the outermost frame tells who caught it.
std::optional<v1::Evidence::Severity> SeverityFrom(const FrameText& outermost);

}  // namespace firstfault
