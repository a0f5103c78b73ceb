#include "python/native/stack_line.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <span>

#include "python/native/exports.h"

namespace firstfault::probe {
namespace {

// Leaves a launcher's prefix room within the 1,024 bytes at which `srun --label` splits.
constexpr size_t kMostLineBytes = 1000;
constexpr size_t kMostFileBytes = 200;
constexpr size_t kMostFunctionBytes = 80;
constexpr size_t kMostFrames = 100;  // As many as faulthandler dumps.
constexpr size_t kNone = std::string_view::npos;

struct Frame {
  std::string_view file;
  std::string_view line;
  std::string_view function;
};

// Thread 0x00007f3c5e1b2740 (most recent call first):
//   File "/home/user/job/data.py", line 61 in load_batch
std::span<Frame> FramesOf(std::string_view dump, unsigned long thread, std::span<Frame> room) {
  constexpr std::string_view kFile = "\n  File \"";
  constexpr std::string_view kLine = "\", line ";
  constexpr std::string_view kIn = " in ";
  char heading[32];
  std::snprintf(heading, sizeof(heading), "hread 0x%016lx ", thread);
  size_t count = 0;
  size_t at = dump.find('\n', dump.find(heading));
  while (count < room.size() && at != kNone && dump.substr(at).starts_with(kFile)) {
    const size_t start = at + kFile.size();
    at = dump.find('\n', start);
    const std::string_view text = dump.substr(start, at - start);
    const size_t line = text.rfind(kLine);
    const size_t in = text.find(kIn, line);
    if (in == kNone) break;
    const std::string_view number = text.substr(line + kLine.size(), in - line - kLine.size());
    room[count++] = {text.substr(0, line), number == "???" ? "0" : number,
                     text.substr(in + kIn.size(), kMostFunctionBytes)};
  }
  return room.first(count);
}

// What follows site-packages/ or dist-packages/, or else nothing.
std::string_view InPackages(std::string_view file) {
  constexpr std::string_view kPackages = "-packages/";
  const size_t at = file.rfind(kPackages);
  return at == kNone ? "" : file.substr(at + kPackages.size());
}

bool IsPlumbing(std::string_view file, const StackStyle& style) {
  return file.starts_with(style.torch_folder) || file.starts_with(style.probe_folder) ||
         file.starts_with("<frozen ") ||
         (file.starts_with(style.standard_folder) && InPackages(file).empty());
}

// torchrun and a data loader's workers import torch too.
bool IsNoRank(std::span<const Frame> frames, const StackStyle& style) {
  const std::string launcher = style.torch_folder + "distributed/launcher/api.py";
  const std::string loader = style.torch_folder + "utils/data/_utils/worker.py";
  const std::string fork = style.standard_folder + "multiprocessing/popen_fork.py";
  for (const Frame& frame : frames) {
    // The frames beyond it are the parent's.
    if (frame.file == fork) break;
    if (frame.file == launcher || frame.file == loader) return true;
  }
  return false;
}

std::string Field(std::string_view text) {
  std::string field(text);
  std::ranges::replace(field, '`', '?');
  return field;
}

std::string Host() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return name;
}

std::string Place(const Frame& frame) {
  std::string file = Field(InPackages(frame.file).empty() ? frame.file : InPackages(frame.file));
  if (file.size() > kMostFileBytes) file.replace(0, file.size() - kMostFileBytes, "...");
  return file.append(":").append(frame.line);
}

}  // namespace

std::string StackLine(std::string_view dump, const StackStyle& style) {
  std::array<Frame, kMostFrames> room;
  const std::span<Frame> frames = FramesOf(dump, style.main_thread, room);
  if (frames.empty() || IsNoRank(frames, style)) return "";

  auto own = std::ranges::find_if(
      frames, [&](const Frame& frame) { return !IsPlumbing(frame.file, style); });
  // The outermost, since all_gather_object calls all_gather.
  const std::string collectives = style.torch_folder + "distributed/distributed_c10d.py";
  const auto collective = std::find_if(std::reverse_iterator(own), frames.rend(),
                                       [&](const Frame& f) { return f.file == collectives; });
  if (own == frames.end()) own = frames.begin();

  std::string line = "FIRSTFAULT_STACK ";
  if (const int known = rank; known >= 0) line += "rank " + std::to_string(known) + " ";
  line.append("pid ").append(std::to_string(getpid())).append(" (").append(Host()).append(") ");
  line += collective == frames.rend() ? "is in `" + Field(own->function)
                                      : "waits in `" + Field(collective->function);
  line += "` at `" + Place(*own);
  if (style.hide_context) return line + "`\n";

  constexpr std::string_view kCut = " < ...`\n";
  const char* separator = "` frames `";
  for (const Frame& frame : frames) {
    const std::string next = separator + Place(frame) + " " + Field(frame.function);
    if (line.size() + next.size() + kCut.size() > kMostLineBytes) return line.append(kCut);
    line += next;
    separator = " < ";
  }
  return line + "`\n";
}

}  // namespace firstfault::probe
