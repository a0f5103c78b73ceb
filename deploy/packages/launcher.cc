// The tarball's bin/NAME. It is linked statically, and starts libexec/NAME with the bundled loader
// and libraries. It sets no variable, so a job that `firstfault run` starts keeps the host's.
#include <sys/auxv.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

int Fail(const std::string& path, const char* reason) {
  std::fprintf(stderr, "firstfault: cannot start %s: %s\n", path.c_str(), reason);
  return 127;
}

}  // namespace

int main(int argc, char** argv) {
  // Unlike /proc/self/exe, this needs nothing to be mounted.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const char* started_as = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  char resolved[PATH_MAX];
  if (realpath(started_as, resolved) == nullptr) return Fail(started_as, std::strerror(errno));
  const std::string self = resolved;
  const std::string name = self.substr(self.rfind('/') + 1);
  const std::string root = self.substr(0, self.rfind('/', self.size() - name.size() - 2));
  if (root.find_first_of(":;") != std::string::npos) {
    return Fail(self, "the loader cannot use a folder with ':' or ';' in its path");
  }

  // The loader has the program's name, since that is what ps and top show.
  std::vector<std::string> words{root + "/lib/loader/" + name, "--inhibit-cache", "--library-path",
                                 root + "/lib", root + "/libexec/" + name};
  if (argc > 1) words.insert(words.end(), argv + 1, argv + argc);
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  execv(arguments[0], arguments.data());
  return Fail(words[0], errno == ENOENT ? "it is missing; link to bin/, and do not copy from it"
                                        : std::strerror(errno));
}
