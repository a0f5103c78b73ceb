#include "cli/run/companion.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <sstream>
#include <utility>

namespace firstfault {
namespace {

// The memory that ps and pkill show as this process's command line.
std::span<char> CommandLineMemory() {
  std::ostringstream stream;
  stream << std::ifstream("/proc/self/cmdline").rdbuf();
  const std::string shown = stream.str();
  // The tarball starts us through a loader, whose arguments come before ours.
  const std::size_t ours = shown.find(std::string(program_invocation_name) + '\0');
  if (ours == std::string::npos) return {};
  char* const start = program_invocation_name - ours;
  if (std::memcmp(start, shown.data(), shown.size()) != 0) return {};
  return {start, shown.size()};
}

void Rename(const Companion::Options& options, std::span<char> line) {
  prctl(PR_SET_NAME, std::string(options.name).c_str());
  std::size_t kept = 0;
  for (const std::string& word : options.last_words) kept += word.size() + 1;
  if (line.size() <= kept + options.name.size()) return;
  std::ranges::fill(line.first(line.size() - kept), '\0');
  std::ranges::copy(options.name, line.begin());
}

void KeepOnly(std::vector<int> descriptors) {
  const int count = static_cast<int>(descriptors.size());
  // First out of the way, since one may have the number that another is to get.
  for (int& descriptor : descriptors) descriptor = fcntl(descriptor, F_DUPFD, count);
  for (int i = 0; i < count; ++i) dup2(descriptors[i], i);
  closefrom(count);
}

}  // namespace

Companion::Companion(Options options, const std::function<void()>& work) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  const std::span<char> line = CommandLineMemory();
  link_ = ends[0];
  pid_ = fork();
  if (pid_ != 0) {
    close(ends[1]);
    return;
  }
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  Rename(options, line);
  options.descriptors.insert(options.descriptors.begin(), ends[1]);
  KeepOnly(std::move(options.descriptors));
  work();
  _exit(0);
}

void Companion::Release() {
  pid_ = -1;
  close(std::exchange(link_, -1));
}

Companion::~Companion() {
  // If it died earlier and was reaped, its pid may be a stranger's by now.
  if (pid_ > 0 && waitpid(pid_, nullptr, WNOHANG) == 0) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  close(link_);
}

}  // namespace firstfault
