#include "model/signals.h"

#include <algorithm>
#include <string>

namespace firstfault {
namespace {

using v1::Cause;
using v1::Evidence;

constexpr std::string_view kNativeCrash =
    "native code crashed: PYTHONFAULTHANDLER=1 shows the Python line next time";
constexpr std::string_view kFromOutside =
    "something outside the job stopped it: look in the scheduler's records";

constexpr Signal kSignals[] = {
    {1, "SIGHUP", "Hangup", Evidence::STOP, Cause::RETRY,
     "its terminal closed: start it under tmux, screen or a scheduler"},
    {2, "SIGINT", "Interrupt", Evidence::STOP, Cause::NONE, ""},
    {3, "SIGQUIT", "Quit", Evidence::STOP, Cause::RETRY, kFromOutside},
    {4, "SIGILL", "Illegal instruction", Evidence::FAILURE, Cause::FIX,
     "a library was built for another CPU: rebuild it for this host"},
    // Watchdogs abort, and so does C++ after it has printed its exception.
    {6, "SIGABRT", "Aborted", Evidence::AFTERMATH, Cause::RETRY, kNativeCrash},
    {7, "SIGBUS", "Bus error", Evidence::FAILURE, Cause::RETRY,
     "check that /dev/shm has room, and that no mapped file changed or went away"},
    {8, "SIGFPE", "Floating point exception", Evidence::FAILURE, Cause::RETRY, kNativeCrash},
    {9, "SIGKILL", "Killed", Evidence::FAILURE, Cause::RETRY,
     "SIGKILL usually means that the host ran out of memory: check its kernel log"},
    {10, "SIGUSR1", "User defined signal 1", Evidence::STOP, Cause::RETRY, kFromOutside},
    {11, "SIGSEGV", "Segmentation fault", Evidence::FAILURE, Cause::RETRY, kNativeCrash},
    {12, "SIGUSR2", "User defined signal 2", Evidence::STOP, Cause::RETRY, kFromOutside},
    {13, "SIGPIPE", "Broken pipe", Evidence::AFTERMATH, Cause::RETRY, ""},
    {15, "SIGTERM", "Terminated", Evidence::STOP, Cause::RETRY, kFromOutside},
    {24, "SIGXCPU", "CPU time limit exceeded", Evidence::STOP, Cause::RETRY, kFromOutside},
};

}  // namespace

const Signal* FindSignal(int number) {
  const Signal* found = std::ranges::find(kSignals, number, &Signal::number);
  return found == std::end(kSignals) ? nullptr : found;
}

const Signal* FindSignal(std::string_view word) {
  const Signal* found = std::ranges::find_if(kSignals, [&](const Signal& signal) {
    return word == signal.name || word == signal.description ||
           word == std::to_string(signal.number);
  });
  return found == std::end(kSignals) ? nullptr : found;
}

}  // namespace firstfault
