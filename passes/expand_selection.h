// The expansions of the operations that pick elements.
#pragma once

#include "base/kernel_abi.h"
#include "passes/builder.h"

namespace thunkrt {

Instruction* ExpandTopK(Module& module, Builder& builder, const Instruction& topk,
                        Instruction* input, Platform platform);

Instruction* ExpandSelectAndScatter(Module& module, Builder& builder,
                                    const Instruction& instruction, const Instructions& operands,
                                    Platform platform);

}  // namespace thunkrt
