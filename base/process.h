#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace firstfault {

// Holds back SIGINT and SIGTERM for WaitForStopSignal, and ignores SIGPIPE and SIGXFSZ so that
// they become errors. Call it before any thread starts.
void BlockStopSignals();
void WaitForStopSignal();

// Raises the limit on open files as far as allowed, and returns it.
std::size_t RaiseDescriptorLimit();

// Waits for a descriptor that is not ready. Returns false, with errno set, on any other error.
bool WriteAll(int descriptor, std::string_view bytes);

std::size_t UsableCores();
// Runs `work` on this thread and on others at once: as many as there are cores, up to `most`.
void RunOnCores(std::size_t most, const std::function<void()>& work);

std::string HostName();

// The variable's value, or "" if it is not set.
std::string Environment(const char* name);

}  // namespace firstfault
