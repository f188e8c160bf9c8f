#pragma once

#include "hlo/module.h"

namespace thunkrt {

// Whether each loop counts from a constant to a constant, as a scan does, and lies in no branch, so
// that no argument can make it go round more often. For a flattened module that is not yet fused.
bool AllLoopsAreCounted(const Module& module);

}  // namespace thunkrt
