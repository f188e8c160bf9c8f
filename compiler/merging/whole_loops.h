// A call of a kernel costs the host as much as dozens of scalar operations, and takes each value
// through memory. So a loop whose rounds are too short to share among threads, and which only
// computes, becomes one kernel. Each replica goes through it alone, at its own pace.
#pragma once

#include "compiler/merging/piece.h"

namespace thunkrt::merging {

ThunkSpecs MergeWholeLoops(ThunkSpecs specs, const Context& context);

}  // namespace thunkrt::merging
