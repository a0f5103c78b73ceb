#pragma once

#include <string>

#include "firstfault/v1/model.pb.h"

// A failure's `reason` and `signature`. Verdicts and alerts both take them from here, so that a
// silence that was made from one matches the other.
namespace firstfault {

inline constexpr char kAssertReason[] = "device-assert";

std::string ReasonOf(const v1::Evidence& failure);

// The same for every job that meets this failure.
std::string SignatureOf(const v1::Finding& site);
std::string SignatureOf(const v1::Evidence& failure);

// "train.py:24", or empty.
std::string PlaceOf(const v1::Evidence& failure);

}  // namespace firstfault
