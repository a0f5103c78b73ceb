#pragma once

#include <string_view>

#include "firstfault/v1/model.pb.h"

namespace firstfault {

// What a death by one signal shows. The numbers are Linux's, whichever host reads the log.
struct Signal {
  int number;
  std::string_view name;
  // As a shell prints it.
  std::string_view description;
  v1::Evidence::Role role;
  v1::Cause::Action action;
  std::string_view advice;
};

// Null if it is not in the table.
const Signal* FindSignal(int number);
// Takes a number, a name or a description.
const Signal* FindSignal(std::string_view word);

}  // namespace firstfault
