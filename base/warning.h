#pragma once

#include <string>

namespace thunkrt {

// Writes one line to standard error.
void PrintWarning(const std::string& text);

}  // namespace thunkrt
