#include "agent/kernel/kernel_listener.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "absl/time/clock.h"
#include "agent/jobs/jobs.h"
#include "agent/jobs/processes.h"
#include "agent/kernel/gpus.h"
#include "agent/kernel/kernel_log.h"
#include "base/text.h"
#include "decoder/lines/clean_line.h"
#include "rules/pattern.h"

namespace firstfault {
namespace {

constexpr absl::Duration kListenFor = absl::Milliseconds(200);
constexpr absl::Duration kLookForGpusEvery = absl::Minutes(1);
constexpr std::size_t kMostUntakenLines = 4096;

// Only what tells events and processes apart. What a line means is the decoder's to say. It is
// anchored, since users can put their own text into other lines of a system's log.
const Pattern& KernelLinePattern() {
  static const Pattern kLine(
      // "4,1372,57003816,-;", or "Jan  5 03:02:11 node07 kernel: ", or dmesg's "kern  :err   : "
      R"((?:\d+,\d+,\d+,[^;]*;|(?:\S+ +){0,6}?kernel: |\w+ *:\w+ *: |<\d+>)?)"
      // "[   57.003816] ", "[Mon Jan  5 03:02:11 2026] " or "2026-01-05T03:02:11,003816+00:00 "
      R"((?:\[[^\]]*\] ?|\d{4}-\d\d-\d\dT\S+ )*(?P<text>(?:)"
      R"((?:NVRM: Xid|nvidia-nvswitch\d+: SXid) \((?:PCI:)?(?P<device>[\w:]+)[^)]*\): (?P<code>\d+))"
      R"((?:, pid='?(?P<pid>\d+)'?(?:, name=(?P<name>[^,]*))?)?|)"
      R"(NVRM: (?:GPU (?:at )?(?P<device>\w+:\w+:\w+))?.*fallen off the bus|)"
      R"((?:(?:Memory cgroup o|O)ut of memory[^:]*: )?Killed process (?P<killed>\d+)|)"
      R"(oom-kill:.*,task_memcg=(?P<cgroup>.*),task=.*,pid=(?P<chosen>\d+),uid=).*))");
  return kLine;
}

}  // namespace

class KernelListener::Worker {
 public:
  Worker(const std::string& path, const std::string& position, std::function<void()> wake)
      : path_(path), log_(path, position), wake_(std::move(wake)) {}

  // Returns the position from which lines will come.
  std::string Begin();
  void Run();
  // Returns whether Run has returned.
  bool Stop();
  News Take();

 private:
  bool ReadLog();
  void TakeLine(const KernelLog::Line& raw, const std::string& path);
  void LookUp(KernelLine& line, std::optional<std::string_view> name);
  void ListenToNvml();
  void RefreshGpus();

  std::string path_;
  KernelLog log_;
  std::string problem_;
  std::unique_ptr<Nvml> nvml_;
  absl::Time nvml_tried_ = absl::InfinitePast();
  Gpus gpus_;
  absl::Time gpus_listed_ = absl::InfinitePast();
  // The last process that a line named, and when.
  KernelLine process_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> wake_;
  News news_;
  bool running_ = false;
  bool finished_ = false;
};

void KernelListener::Worker::LookUp(KernelLine& line, std::optional<std::string_view> name) {
  if (line.pid != process_.pid || line.time - process_.time > absl::Seconds(5)) {
    process_ = {.time = line.time, .pid = line.pid};
    if (line.live && !CgroupOf(*line.pid).empty()) {
      const Processes processes;
      // In a container, the kernel's pids are not ours. The driver may name one of its own threads.
      const auto found = processes.all().find(*line.pid);
      if (found != processes.all().end() &&
          (!name || *name == found->second.name || name->starts_with("cuda"))) {
        process_.owner = OwnerOf(*line.pid, processes);
        process_.outputs = OpenFiles(processes).OutputsOf(*line.pid, processes);
      }
    }
  }
  line.owner = process_.owner;
  line.outputs = process_.outputs;
}

void KernelListener::Worker::TakeLine(const KernelLog::Line& raw, const std::string& path) {
  const std::string clean = CleanLine(raw.text);
  const auto match = KernelLinePattern().AtStart(Trim(clean));
  if (!match) return;
  const auto pid = [&](const char* group) -> std::optional<pid_t> {
    const std::optional<std::uint32_t> number = match->Number(group);
    return number.value_or(0) > 0 ? std::optional(static_cast<pid_t>(*number)) : std::nullopt;
  };
  // It comes just before "Killed process", and outlasts the process.
  if (const auto cgroup = match->Text("cgroup")) {
    process_ = {
        .time = raw.time, .pid = pid("chosen"), .owner = OwnerOfLiveCgroup(*cgroup, Processes())};
    return;
  }
  KernelLine line{.text = std::string(*match->Text("text")),
                  .path = path,
                  .number = raw.number,
                  .key = Digest(raw.place + clean).substr(0, 16),
                  .time = raw.time,
                  .live = raw.live,
                  .device = std::string(match->Text("device").value_or("")),
                  .code = match->Number("code").value_or(0),
                  .pid = pid("pid") ? pid("pid") : pid("killed")};
  if (line.pid) LookUp(line, match->Text("name"));
  if (const auto gpu = gpus_.find(line.device); gpu != gpus_.end() && !gpu->second.uuid.empty())
    line.text += fmt::format(" [firstfault: GPU {}, {}]", gpu->second.index, gpu->second.uuid);

  std::unique_lock lock(mutex_);
  changed_.wait(lock,
                [&] { return news_.lines.size() < kMostUntakenLines || !wake_ || !running_; });
  news_.lines.push_back(std::move(line));
  if (wake_ && news_.lines.size() == 1) wake_();
}

bool KernelListener::Worker::ReadLog() {
  const absl::Status status =
      log_.Read([&](const KernelLog::Line& line) { TakeLine(line, path_); });
  const std::string problem(status.message());
  if (std::exchange(problem_, problem) != problem && !status.ok())
    spdlog::warn("cannot read the kernel's log {}: {}", path_, problem_);
  std::vector<std::string> gaps;
  if (!status.ok()) gaps.push_back("the kernel's log is not read: " + problem_);
  if (log_.overrun()) gaps.emplace_back("the kernel overwrote lines before they were read");

  const std::lock_guard lock(mutex_);
  if (wake_ && (gaps != news_.gaps || log_.position() != news_.position)) wake_();
  news_.position = log_.position();
  news_.gaps = std::move(gaps);
  return status.ok();
}

// A GPU that has fallen off the bus can no longer be asked for its name.
void KernelListener::Worker::RefreshGpus() {
  const bool named = std::ranges::none_of(gpus_, [](auto& it) { return it.second.uuid.empty(); });
  if ((named && !gpus_.empty()) ||
      absl::AbsDuration(absl::Now() - gpus_listed_) < kLookForGpusEvery)
    return;
  gpus_listed_ = absl::Now();
  gpus_ = ListGpus();
}

void KernelListener::Worker::ListenToNvml() {
  if (!nvml_ && absl::AbsDuration(absl::Now() - nvml_tried_) >= kLookForGpusEvery) {
    nvml_tried_ = absl::Now();
    if (auto opened = Nvml::Open(); opened.ok()) {
      nvml_ = *std::move(opened);
      gpus_ = nvml_->gpus();
      spdlog::info("taking Xid events from NVML instead");
    } else {
      spdlog::debug("no Xid events from NVML either: {}", std::string(opened.status().message()));
    }
  }
  if (!nvml_) return absl::SleepFor(kListenFor);
  const std::optional<Nvml::Xid> xid = nvml_->Wait(kListenFor);
  if (!xid) return;
  const std::string text = fmt::format("NVRM: Xid (PCI:{}): {}, from NVML", xid->bus_id, xid->code);
  const absl::Time now = absl::Now();
  TakeLine({.text = text, .place = std::to_string(absl::ToUnixNanos(now)), .time = now}, "NVML");
}

std::string KernelListener::Worker::Begin() {
  // What is logged once the agent says that it is watching must count as new.
  if (log_.position().empty()) ReadLog();
  return news_.position = log_.position();
}

void KernelListener::Worker::Run() {
  std::unique_lock lock(mutex_);
  running_ = true;
  while (wake_) {
    lock.unlock();
    RefreshGpus();
    if (ReadLog()) {
      nvml_.reset();
      log_.Wait(kListenFor);
    } else {
      ListenToNvml();
    }
    lock.lock();
  }
  finished_ = true;
  changed_.notify_all();
}

bool KernelListener::Worker::Stop() {
  std::unique_lock lock(mutex_);
  wake_ = nullptr;
  changed_.notify_all();
  return changed_.wait_for(lock, absl::ToChronoMilliseconds(2 * kListenFor),
                           [&] { return finished_; });
}

KernelListener::News KernelListener::Worker::Take() {
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
  return {std::exchange(news_.lines, {}), news_.position, news_.gaps};
}

KernelListener::KernelListener(const std::string& path, const std::string& position,
                               std::function<void()> wake)
    : worker_(std::make_shared<Worker>(path, position, std::move(wake))) {
  first_position_ = worker_->Begin();
  thread_ = std::thread([worker = worker_] { worker->Run(); });
}

KernelListener::~KernelListener() { worker_->Stop() ? thread_.join() : thread_.detach(); }

KernelListener::News KernelListener::Take() { return worker_->Take(); }

}  // namespace firstfault
