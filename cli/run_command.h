#pragma once

#include "program/command.h"

namespace firstfault {

void AddRunCommand(Command& program);

}  // namespace firstfault
