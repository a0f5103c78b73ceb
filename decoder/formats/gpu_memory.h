#pragma once

#include <string_view>

namespace firstfault {

// Takes PyTorch's message that a GPU is out of memory. True if its numbers show that other
// processes hold most of that GPU.
bool IsMostlyHeldByOthers(std::string_view message);

}  // namespace firstfault
