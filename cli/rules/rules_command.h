#pragma once

#include "base/command.h"

namespace firstfault {

void AddRulesCommand(Command& program);

}  // namespace firstfault
