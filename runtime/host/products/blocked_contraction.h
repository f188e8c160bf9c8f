#pragma once

#include <memory>

#include "runtime/host/library_call.h"
#include "runtime/host/products/contraction.h"

namespace thunkrt {

// For one that has been through ChooseBlocks. A tile is one block of the result, summed over the
// blocks of the depth in order.
std::unique_ptr<LibraryCall> PrepareContraction(Contraction contraction);

}  // namespace thunkrt
