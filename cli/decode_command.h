#pragma once

#include "program/command.h"

namespace firstfault {

void AddDecodeCommand(Command& program);

}  // namespace firstfault
