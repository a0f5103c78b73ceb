#pragma once

#include <string>
#include <vector>

namespace firstfault {

// Texts in lower case, of which any match of the RE2 pattern holds one, in some case. They are as
// few and as long as RE2 can show to be enough. Empty if a match need hold no fixed text.
std::vector<std::string> RequiredLiterals(const std::string& pattern);

}  // namespace firstfault
