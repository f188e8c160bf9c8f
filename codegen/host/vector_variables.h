#pragma once

namespace llvm {
class Function;
}

namespace thunkrt::codegen {

// Kernels reach arrays through masked, overlapping vectors, which keeps LLVM from moving a small
// one from the stack to a register; and a load that follows a masked store stalls. Where all the
// accesses of a stack variable have constant places, this makes them shuffles of one whole vector,
// which LLVM does move.
void MakeVectorVariables(llvm::Function& function);

}  // namespace thunkrt::codegen
