#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace firstfault {

// Whether to map the file and not read it, which spares a copy that takes as long as decoding.
// Network file systems serve mappings slowly.
bool WorthMapping(const std::string& path, int descriptor);

// Gives `take` the file's bytes from `offset` to its end, until it returns false. If the file is
// truncated or its disk fails meanwhile, the lost bytes read as newlines, and the result says so.
absl::Status TakeMapped(int descriptor, std::uint64_t offset,
                        absl::FunctionRef<bool(std::string_view)> take);

}  // namespace firstfault
