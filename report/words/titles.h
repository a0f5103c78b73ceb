#pragma once

#include <span>
#include <string>
#include <string_view>

// Reasons and signatures in words. Their names are for scripts, and these are for people.
namespace firstfault {

// A reason with no row reads as its name, with spaces for dashes.
struct ReasonRow {
  std::string_view name;
  // No two are the same, and none has a comma or " at ".
  std::string_view title;
};
std::span<const ReasonRow> ReasonRows();

// "a GPU fell off the bus" for "xid-bus".
std::string ReasonTitle(std::string_view reason);
// "out of GPU memory at train.py:24" for "gpu-memory at train.py:24", and "KeyError: <n>" for
// "KeyError: #".
std::string SignatureTitle(std::string_view signature);

// The other way, so that a filter takes what a table shows.
std::string ReasonWithTitle(std::string_view title);
std::string SignatureWithTitle(std::string_view title);

}  // namespace firstfault
