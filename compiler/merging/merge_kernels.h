// A launch costs a GPU as much as a small kernel does, and a round of a graph's loop several times
// that. So small thunks become merged kernels, of three kinds:
//   - independent ones, side by side;
//   - a chain of tiny ones, on one block;
//   - a whole loop, on blocks that stay on the GPU and meet at barriers.
// On the host only loops are merged, as whole_loops.h says.
#pragma once

#include "codegen/kernel_set.h"
#include "thunks/program.h"

namespace thunkrt {

// May reorder thunks as far as their buffers allow. The grids of loops fit any GPU with at least
// `multiprocessors`. Results do not change by a bit.
void MergeKernels(Program& program, codegen::KernelSet& kernels, int multiprocessors);

}  // namespace thunkrt
