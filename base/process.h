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

// Opens /dev/null as whichever of stdin, stdout and stderr is closed. Otherwise the next file to be
// opened would take that number, and get what is printed. Call it before any file is opened.
void FillStandardDescriptors();

// Raises the limit on open files as far as allowed, and returns it.
std::size_t RaiseDescriptorLimit();

// Waits for a descriptor that is not ready. Returns false, with errno set, on any other error.
bool WriteAll(int descriptor, std::string_view bytes);

std::size_t UsableCores();
// Calls `visit` once for each number below `count`, on this thread and on others: one thread for
// each `per_thread` numbers, up to one for each core.
void ForEachOnCores(std::size_t count, std::size_t per_thread,
                    const std::function<void(std::size_t)>& visit);

std::string HostName();

// The variable's value, or "" if it is not set.
std::string Environment(const char* name);

}  // namespace firstfault
