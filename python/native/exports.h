// What firstfault/native.py calls.

#ifndef FIRSTFAULT_PYTHON_NATIVE_EXPORTS_H_
#define FIRSTFAULT_PYTHON_NATIVE_EXPORTS_H_

#include <atomic>

namespace firstfault::probe {

inline std::atomic<int> rank = -1;

}  // namespace firstfault::probe

#pragma GCC visibility push(default)
extern "C" {

// -1 if this process has none.
void firstfault_set_rank(int rank);

// Opens the driver. Returns 0, or -1 if there is no driver with the calls that checks need.
int firstfault_open_checks(const char* fatbin_path);
// Queues the check kernel without waiting. `request` is a Request with its sizes and strides, and
// `text` a Check's. Returns the driver's error, unless the job is about to meet it by itself.
int firstfault_launch_check(const char* request, const char* text);
const char* firstfault_driver_error_name(int error);

// Returns the file to which faulthandler must dump all threads on `dump_signal`, or -errno.
int firstfault_open_stacks(int dump_signal);
// Starts answering requests, once faulthandler is registered. A thread of the probe's calls `visit`
// a few times a second, and when a stack is due. Folders end in a slash. Returns 0 or an errno.
int firstfault_start_stacks(void (*visit)(), unsigned long main_thread, const char* torch_folder,
                            const char* probe_folder, const char* standard_folder,
                            int hide_context);
// The same in a forked child, with its parent's settings.
int firstfault_start_stacks_in_child(unsigned long main_thread);
// Has the stack printed once after this long, unless called again first. 0 cancels.
void firstfault_print_stack_after(int milliseconds);
// For `visit` to call, holding the GIL, so that no stack changes while it is read.
void firstfault_dump_due_stack();

// Python warns of a fork in a process with threads, so the probe's are away during one.
void firstfault_pause_stacks();
void firstfault_resume_stacks();
// A thread that is inside PyTorch when Python exits would abort the process. This and the pause
// wait for a visit, so call them without the GIL.
void firstfault_end_visits();

// 1 if this process has a connection to that port which the other end has not closed, else 0.
int firstfault_is_connected_to(int port);
}
#pragma GCC visibility pop

#endif  // FIRSTFAULT_PYTHON_NATIVE_EXPORTS_H_
