#pragma once

#include <cstdint>
#include <vector>

#include "base/shape.h"
#include "runtime/host/products/contraction.h"

namespace thunkrt {

// How the loops of a contraction walk through a row-major array, perhaps beyond its edges.
struct InputWalk {
  struct Step {
    int64_t dim = 0;
    int64_t distance = 0;
  };

  Dims dims;
  Dims origin;              // Where all loops start.
  std::vector<Step> steps;  // One for each loop.

  bool StaysInside(const Contraction& contraction) const;

  // Gives the first operand the strides of an array of `extents`.
  void SetStrides(const Dims& extents, Contraction& contraction) const;
};

// Makes the first operand of a contraction that has its blocks a copy of the part that each block
// reads, with zeros beyond the edges.
void ReadWithPadding(const InputWalk& walk, Contraction& contraction);

}  // namespace thunkrt
