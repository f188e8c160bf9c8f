// Hands sorts, Fourier transforms and dense linear algebra to runtime/host/algorithms.
#pragma once

#include "hlo/module.h"

namespace thunkrt {

// That includes the LAPACK calls that LowerCustomCalls has kept.
bool HostHasAlgorithm(const Instruction& instruction);

// Each call holds one such instruction, and gives those of its results that the algorithm writes.
void CallAlgorithms(Module& module, Computation& computation);

}  // namespace thunkrt
