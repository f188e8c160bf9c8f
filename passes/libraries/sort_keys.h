// Reads a sort's comparator as a list of keys.
#pragma once

#include <vector>

#include "passes/builder.h"

namespace thunkrt {

struct SortKey {
  int64_t operand = 0;
  bool descending = false;
  bool total_order = false;  // Otherwise the zeros are equal, and NaNs are equal and the greatest.
};

// For a sort or a topk: the most significant first. Empty if it is no such ordering of operands, or
// if the type of a key has no plain order of bits.
std::vector<SortKey> SortKeys(const Instruction& sort);

// If a sort compares some function of each element, this computes that ahead, as more operands of a
// sort that has SortKeys(). Otherwise null.
Instruction* ComputeKeysAhead(Module& module, Builder& builder, const Instruction& sort,
                              const Instructions& operands);

}  // namespace thunkrt
