#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

// Errors name the flag and the path, and never quote the file.
namespace firstfault {

// A certificate or key. An empty path gives an empty string.
absl::StatusOr<std::string> ReadPemFile(const std::string& flag, const std::string& path);

// One token a line, and at least one. An empty path gives none.
absl::StatusOr<std::vector<std::string>> ReadTokenFile(const std::string& flag,
                                                       const std::string& path);

}  // namespace firstfault
