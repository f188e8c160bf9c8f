#pragma once

#include <string>

namespace thunkrt {

// What this process makes host code for: the processor's level of x86-64, such as "x86-64-v3", or
// the one that $THUNKRT_CPU names.
const std::string& HostProcessor();

}  // namespace thunkrt
