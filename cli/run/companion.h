#pragma once

#include <sys/types.h>

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace firstfault {

// A small process that the wrapper forks to stand beside the job. It blocks every signal.
class Companion {
 public:
  struct Options {
    // What ps shows: a name of up to 14 bytes, and then the end of our own command line. The name
    // must not hold "firstfault", so that `pkill firstfault` picks only the wrapper.
    std::string_view name;
    std::span<const std::string> last_words;
    // They become its descriptors 1, 2 and so on. It has no others but its link.
    std::vector<int> descriptors;
  };

  // The process runs `work` and exits. Its descriptor 0 is the other end of link(), which reads as
  // ended once the wrapper is gone. If it cannot be started, link() reads as ended.
  Companion(Options options, const std::function<void()>& work);
  // Kills it, unless it was released.
  ~Companion();
  Companion(const Companion&) = delete;
  Companion& operator=(const Companion&) = delete;

  // A socket that keeps messages apart.
  int link() const { return link_; }
  // Ends the link, and lets it outlive us.
  void Release();

 private:
  int link_ = -1;
  pid_t pid_ = -1;
};

}  // namespace firstfault
