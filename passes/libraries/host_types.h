// The element types in which the host's library takes a dot or a convolution.
#pragma once

#include "passes/builder.h"

namespace thunkrt {

bool HostLibraryHasTypes(const Instruction& product);

// What the call's result is converted from.
ElementType HostResultType(const Instruction& product);

// What the call reads: `operands`, or what they were widened from, or else conversions of them.
// With `alike`, the two have one type.
Instructions HostOperands(Builder& builder, const Instruction& product, Instructions operands,
                          bool alike);

}  // namespace thunkrt
