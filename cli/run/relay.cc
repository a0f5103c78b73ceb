#include "cli/run/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

#include "base/process.h"

namespace firstfault {
namespace {

constexpr int kPipeBytes = 1 << 20;
// Enough to empty the pipe. A process that the job left behind may never stop writing.
constexpr int kMostReadsAfterEnd = 40;
// Lets a `tee` or a launcher's last children finish.
constexpr int kQuietAfterEndMs = 100;
constexpr int kTerminalUpdateMs = 100;

using Buffer = std::array<char, 64 << 10>;

// The standby's work. A full disk loses text, and only a reader that has left ends the stream.
void CopyOnceAlone(int link, int source, int destination) {
  Buffer buffer;
  if (read(link, buffer.data(), 1) != 0) return;
  for (ssize_t size = 0; (size = read(source, buffer.data(), buffer.size())) > 0;) {
    if (!WriteAll(destination, {buffer.data(), static_cast<std::size_t>(size)}) && errno == EPIPE)
      return;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Relay>> Relay::Create(int destination, Tap tap) {
  std::array<int, 2> ends{};
  termios mode{};
  bool opened = false;
  if (tcgetattr(destination, &mode) == 0) {
    // The real terminal does its own translation of newlines.
    mode.c_oflag &= ~OPOST;
    opened = openpty(ends.data(), &ends[1], nullptr, &mode, nullptr) == 0;
  }
  if (!opened && pipe(ends.data()) != 0) {
    return absl::UnavailableError(std::string("cannot make a pipe: ") + std::strerror(errno));
  }
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  fcntl(ends[0], F_SETPIPE_SZ, kPipeBytes);
  std::unique_ptr<Relay> relay(new Relay(destination, ends[0], ends[1], std::move(tap)));
  if (opened) relay->terminal_.emplace(destination, ends[0]);
  relay->CopyWindowSize();
  return relay;
}

Relay::Relay(int destination, int source, int job_end, Tap tap)
    : destination_(destination),
      source_(source),
      job_end_(job_end),
      job_ended_(eventfd(0, EFD_CLOEXEC)),
      tap_(std::move(tap)) {
  standby_.emplace(
      Companion::Options{.name = "output-standby", .descriptors = {destination, source}},
      [] { CopyOnceAlone(/*link=*/0, /*source=*/2, /*destination=*/1); });
}

Relay::~Relay() {
  for (const int descriptor : {source_, job_end_, job_ended_}) close(descriptor);
}

void Relay::CopyWindowSize() const {
  if (winsize size{}; ioctl(destination_, TIOCGWINSZ, &size) == 0)
    ioctl(source_, TIOCSWINSZ, &size);
}

void Relay::Start() {
  close(std::exchange(job_end_, -1));
  thread_ = std::thread([this] { Copy(); });
}

bool Relay::PassOn(std::string_view bytes) {
  if (WriteAll(destination_, bytes)) return true;
  if (errno == EPIPE) return false;
  // A full disk loses the text, as it would have anyway. It need not end the job.
  if (write_error_ == 0) write_error_ = errno;
  return true;
}

void Relay::Copy() {
  Buffer buffer;
  std::array<pollfd, 3> sources = {{{source_, POLLIN, 0}, {job_ended_, POLLIN, 0}, {-1, 0, 0}}};
  const int longest_wait_ms = terminal_ ? kTerminalUpdateMs : -1;
  bool job_ended = false;
  for (int reads_after_end = 0; reads_after_end < kMostReadsAfterEnd;) {
    const int ready = job_ended ? poll(sources.data(), 1, kQuietAfterEndMs)
                                : poll(sources.data(), sources.size(), longest_wait_ms);
    if (terminal_) {
      terminal_->Update();
      sources[2] = terminal_->keys();
    }
    if (ready == 0 && job_ended) return;
    job_ended = job_ended || sources[1].revents != 0;
    if (ready < 0 || sources[0].revents == 0) continue;

    const ssize_t size = read(source_, buffer.data(), buffer.size());
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0) return standby_.reset();
    const std::string_view bytes(buffer.data(), size);
    passing_on_ = true;
    const bool heard = PassOn(bytes);
    open_line_ = !bytes.ends_with('\n');
    tap_(bytes);
    passing_on_ = false;
    if (job_ended) ++reads_after_end;
    if (!heard) {
      // Closes the pipe and keeps its number. The job gets SIGPIPE, as it would have without us.
      dup2(job_ended_, source_);
      return standby_.reset();
    }
  }
}

void Relay::Drain() {
  eventfd_write(job_ended_, 1);
  thread_.join();
  if (standby_) standby_->Release();
}

}  // namespace firstfault
