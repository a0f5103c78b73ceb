// Turns faulthandler's dump into the one line that a rank prints. docs/probe.md has its grammar.

#ifndef FIRSTFAULT_PYTHON_NATIVE_STACK_LINE_H_
#define FIRSTFAULT_PYTHON_NATIVE_STACK_LINE_H_

#include <string>
#include <string_view>

namespace firstfault::probe {

struct StackStyle {
  unsigned long main_thread = 0;
  std::string torch_folder;  // Each folder ends in a slash.
  std::string probe_folder;
  std::string standard_folder;
  bool hide_context = false;
};

// With its newline. Empty if the dump has no frame of the main thread, or is a launcher's or a
// data loader's.
std::string StackLine(std::string_view dump, const StackStyle& style);

}  // namespace firstfault::probe

#endif  // FIRSTFAULT_PYTHON_NATIVE_STACK_LINE_H_
