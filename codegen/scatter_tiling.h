// How the host shares out a scatter. Each place belongs to one tile, which applies its updates in
// their order.
#pragma once

#include "codegen/tiling.h"

namespace thunkrt::codegen {

// The dimensions of the updates that tell tiles apart: the batching ones, and on the host also
// those of the window that lie outside all that are scattered.
Dims IndependentDims(const Instruction& scatter, Platform platform);

// A line is one index of those, or, if they have just one, an *owner*. All owners read all the
// starts, and take turns with stretches of `tiling.group` places along the first scattered
// dimension.
Tiling TileScatter(const Instruction& scatter, int64_t replicas);

}  // namespace thunkrt::codegen
