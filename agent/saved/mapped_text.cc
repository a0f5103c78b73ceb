#include "agent/saved/mapped_text.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <utility>

#include "agent/follow/mounts.h"

namespace firstfault {
namespace {

// Mapped pages count as resident memory, so a file is mapped a window at a time.
constexpr std::uint64_t kWindowBytes = 8 << 20;
constexpr std::uint64_t kSmallestMapped = 1 << 20;

struct Window {
  char* start = nullptr;
  std::size_t size = 0;
  volatile std::sig_atomic_t lost = 0;
};
thread_local Window window;

// Touching a page that the file no longer has raises SIGBUS. Blank lines take its place.
void ReplaceLostPages(int /*signal*/, siginfo_t* info, void* /*context*/) {
  // A multiple of every processor's page.
  constexpr std::size_t kPage = 64 << 10;
  const std::size_t at = static_cast<char*>(info->si_addr) - window.start;
  const std::size_t kept = at / kPage * kPage;
  if (at >= window.size || mmap(window.start + kept, window.size - kept, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
    std::signal(SIGBUS, SIG_DFL);
    std::raise(SIGBUS);
    return;
  }
  std::memset(window.start + kept, '\n', window.size - kept);
  window.lost = 1;
}

void CatchLostPages() {
  struct sigaction action {};
  action.sa_sigaction = ReplaceLostPages;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

// 0 for anything but a regular file.
std::uint64_t RegularSize(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
}

}  // namespace

bool WorthMapping(const std::string& path, int descriptor) {
  if (RegularSize(descriptor) < kSmallestMapped) return false;
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  if (error || ServerMountOf(real)) return false;
  void* trial = mmap(nullptr, kWindowBytes, PROT_READ, MAP_SHARED, descriptor, 0);
  return trial != MAP_FAILED && munmap(trial, kWindowBytes) == 0;
}

absl::Status TakeMapped(int descriptor, std::uint64_t offset,
                        absl::FunctionRef<bool(std::string_view)> take) {
  static std::once_flag catching;
  std::call_once(catching, CatchLostPages);
  std::uint64_t size = RegularSize(descriptor);
  window.lost = 0;
  for (bool wanted = true; wanted && offset < size;) {
    const std::uint64_t start = offset / kWindowBytes * kWindowBytes;
    const std::size_t bytes = std::min(kWindowBytes, size - start);
    void* mapped =
        mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor, static_cast<off_t>(start));
    if (mapped == MAP_FAILED) return absl::UnavailableError(std::strerror(errno));
    window.start = static_cast<char*>(mapped);
    window.size = bytes;
    wanted = take(std::string_view(window.start, bytes).substr(offset - start));
    munmap(mapped, std::exchange(window.size, 0));
    offset = start + bytes;
    const std::uint64_t size_before = std::exchange(size, RegularSize(descriptor));
    if (window.lost != 0 || size < size_before)
      return absl::DataLossError("part of it was lost while it was being read");
  }
  return absl::OkStatus();
}

}  // namespace firstfault
