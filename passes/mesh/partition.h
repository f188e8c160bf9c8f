#pragma once

#include "hlo/module.h"
#include "passes/mesh/plan.h"
#include "passes/uniformity.h"

namespace thunkrt {

// Makes a flat whole-mesh module, whose regions are marked, the program of one device, and
// completes the signature's shardings. The module stays flat.
//
// The code of regions stays as it is. An array stays in the tiles that a parameter or a region
// gave it, also through elementwise work and through loops and branches that hold regions, until
// something needs it in other tiles or whole. All other code computes on whole arrays.
void Partition(Module& module, MeshPlan& plan);

// Where a region claims that an array is replicated, Partition() takes the first device's. This
// drops that broadcast wherever the claim is proven.
void DropNeedlessBroadcasts(Module& module, const Uniformity& uniformity);

// Partition() makes all-gathers that have room for only the first members of each group, which HLO
// does not allow. For printing, this makes each a whole one and a slice.
void CompleteGathers(const Module& module);

}  // namespace thunkrt
