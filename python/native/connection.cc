// Tells whether a server that the job talks to is still there.

#include <dirent.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <charconv>
#include <cstring>

#include "python/native/exports.h"

namespace {

bool IsOpenTo(int file, int port) {
  // The family and the port have the same places in both kinds of address.
  sockaddr_in6 peer = {};
  socklen_t size = sizeof(peer);
  if (getpeername(file, reinterpret_cast<sockaddr*>(&peer), &size) != 0) return false;
  const bool internet = peer.sin6_family == AF_INET || peer.sin6_family == AF_INET6;
  pollfd closed = {file, POLLRDHUP, 0};
  return internet && ntohs(peer.sin6_port) == port && poll(&closed, 1, 0) == 0;
}

}  // namespace

int firstfault_is_connected_to(int port) {
  DIR* files = opendir("/proc/self/fd");
  if (files == nullptr) return 0;
  bool found = false;
  while (const dirent* entry = found ? nullptr : readdir(files)) {
    int file = -1;
    std::from_chars(entry->d_name, entry->d_name + std::strlen(entry->d_name), file);
    found = IsOpenTo(file, port);
  }
  closedir(files);
  return found ? 1 : 0;
}
