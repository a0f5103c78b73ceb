// The kernel's log must give each line once, wherever a restart falls, as evidence that can be
// sent.

#include <vector>

#include "agent/kernel/kernel_log.h"
#include "decoder/formats/kernel_line.h"
#include "tests/fuzz/fuzzing.h"

namespace {

using firstfault::KernelLog;
using firstfault::testing::FileWith;

// Reads each text in turn as the whole file, with a restart between them.
std::vector<std::string> LinesOf(std::initializer_list<std::string_view> texts) {
  std::vector<std::string> lines;
  std::string position;
  for (const std::string_view text : texts) {
    KernelLog log(FileWith(text), position);
    const auto take = [&](const KernelLog::Line& line) { lines.emplace_back(line.text); };
    firstfault::testing::Require(log.Read(take).ok(), "the log is read");
    position = log.position();
  }
  return lines;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace firstfault;
  using namespace firstfault::testing;
  const std::string_view text = AsText(data, size);
  const std::vector<std::string> lines = LinesOf({"", text});
  Require(lines == LinesOf({"", text.substr(0, size / 2), text}), "a restart changes nothing");
  for (const std::string& line : lines) {
    v1::Evidence evidence;
    ReadKernelLine(line, evidence);
    RequireSendable(evidence);
  }
  return 0;
}
