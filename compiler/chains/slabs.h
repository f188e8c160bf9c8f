// Whether products and kernels can take their arrays a slab at a time, as a ChainOp does.
#pragma once

#include <cstdint>
#include <optional>

#include "codegen/target.h"
#include "passes/builder.h"
#include "runtime/operations.h"

namespace thunkrt {

// Reshapes and a tuple's elements are the arrays under them.
bool IsAlias(const Instruction& instruction);
const Instruction* UnderAliases(const Instruction* value);

// For the library's call of a dot. Each buffer's `allocation` is 0 for the call's first operand, 1
// for its second and 2 for its result.
std::optional<GemmOp> DescribeGemm(const Instruction& call);

// Of the results of the products among `members`. A kernel's has no more elements than it reads.
int64_t LargestProductBytes(const Instructions& members);

// The first of `members` is such a call, and each of the others reads from one before it. Null
// unless each needs only the same slab of those. Otherwise all but the buffers and the kernels'
// steps, which are left empty.
std::optional<ChainOp> CutIntoSlabs(const Instructions& members,
                                    const codegen::Target::Traits& traits);

}  // namespace thunkrt
