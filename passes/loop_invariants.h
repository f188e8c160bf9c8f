#pragma once

#include "hlo/module.h"

namespace thunkrt {

// Computes ahead of each loop the small arrays that are the same in all its rounds. Among them are
// the transposes of matrices that the loop multiplies by vectors: with those, each lane of a vector
// sums one element of the product, and no sum has to cross lanes.
// For a flattened module whose library calls have been made.
void HoistLoopInvariants(Module& module);

}  // namespace thunkrt
