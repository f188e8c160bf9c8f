// Expansions that suit a GPU: they give its many threads work, and spare its memory.
#pragma once

#include "base/kernel_abi.h"
#include "passes/builder.h"
#include "passes/kernel_shape.h"

namespace thunkrt {

// `low` and `high` may be negative.
Instruction* PadDimension(Builder& builder, Instruction* array, Instruction* value,
                          int64_t dimension, int64_t low, int64_t high);

// A scatter of one element into each constant row becomes a selection, and one that a GPU takes run
// by run gets one list of updates, in a stable order of their starts. Others stay as they are.
Instruction* ExpandScatter(Module& module, Builder& builder, const Instruction& scatter,
                           Instructions operands, Platform platform);

// A stencil slices an array that has been given a thin border, by concatenating or padding. Each
// slice gets its own part of the border instead, so that the whole is never stored.
Instruction* SliceThroughBorder(Builder& builder, Instruction* operand, const SliceAttr& slice);

// The running fold of `input` by a simple reducer. Each line starts from its element of `carries`,
// unless that is null.
Instruction* ScanFrom(Builder& builder, Instruction* input, Instruction* identity,
                      Instruction* carries, const Scan& scan, Computation* reducer);

// Scans parts of a few long lines side by side, each from the total of those before it. Null where
// `replicas` times its lines keep a GPU busy as they are.
Instruction* SplitScan(Builder& builder, const Instruction& scan, Instruction* input,
                       Instruction* init, int64_t replicas);

}  // namespace thunkrt
