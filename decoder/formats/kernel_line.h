#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/time/time.h"
#include "firstfault/v1/model.pb.h"

namespace firstfault {

// Adds the host, time, GPU and pid that a line of the kernel's log gives.
void ReadKernelLine(std::string_view text, v1::Evidence& evidence);

// The time at such a line's start, in seconds on whichever clock it gives.
std::optional<std::int64_t> KernelTimeOf(std::string_view text);
// The whole date that `dmesg -T` or `dmesg --time-format iso` gives, as if it were in UTC.
std::optional<absl::Time> KernelDateOf(std::string_view text);

}  // namespace firstfault
