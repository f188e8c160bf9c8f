// A GPU computes far faster than it reads. So an array that is a cheap function of another stored
// one, as a training step has for its backward pass, had better be computed in each kernel that
// wants it.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "hlo/module.h"

namespace thunkrt {

// The weight of each instruction that should be repeated, or else 0. All three vectors are by id,
// and `free_weights` has those that are repeated already.
std::vector<int> RecomputedWeights(const Computation& computation,
                                   const std::vector<int>& free_weights, std::vector<bool> stored,
                                   absl::FunctionRef<bool(const Instruction&)> may_go);

}  // namespace thunkrt
