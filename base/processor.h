#pragma once

#include <string>

namespace thunkrt {

// What this process makes host code for: the processor's level of x86-64, such as "x86-64-v3", or
// the one that $THUNKRT_CPU names.
const std::string& HostProcessor();

// The widest vectors that code compiled ahead may use there: 16, 32 or 64 bytes.
int HostVectorBytes();

}  // namespace thunkrt
