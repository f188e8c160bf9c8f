// On the host, a product with a large result and the work that follows it can go a slab at a time,
// so that what lies between them stays in the cache and needs no buffer. Attention is the usual
// case.
#pragma once

#include "codegen/target.h"
#include "compiler/lower.h"
#include "passes/uniformity.h"

namespace thunkrt {

// For a fused and scheduled module. Wraps each chain in a kCustom fusion of fusions, and returns
// whether there was one. A slice has `replicas`.
bool FormChains(Module& module, const Uniformity& uniformity, const codegen::Target::Traits& traits,
                int64_t replicas);

bool IsChain(const Instruction& instruction);

ChainOp LowerChain(const Lowering& lowering, const Step& step);

}  // namespace thunkrt
