// The choices that make a contraction fast: which side goes along the lanes, how large the blocks
// are, and which of them are copied. Only the method and the blocks of the depth can change a bit
// of the result, and they do not depend on the number of workers.
#pragma once

#include <cstdint>

#include "runtime/host/products/contraction.h"

namespace thunkrt {

// The rows that pass by all panels of a block together. Every kernel's strip divides it.
inline constexpr int64_t kGroupRows = 48;

// With so few rows, the time goes into reading the rhs.
inline constexpr int64_t kFewRows = 16;

// Chooses its method too, and may transpose it; the loops keep their places. Its types have
// kernels. `has_source` says that it is going to get a BlockSource.
void ChooseBlocks(Contraction& contraction, int workers, bool has_source = false);

// Whether a block of each array goes through dense memory, or is used where it is.
struct Copies {
  bool lhs = false;
  bool rhs = false;
  bool out = false;
};
Copies ChooseCopies(const Contraction& contraction, const ProductKernels& kernels);

// How to copy a block of `array` with the side `lanes` along the lanes.
Repacking::Order ChooseOrder(const Contraction& contraction, const ProductKernels& kernels,
                             Contraction::Array array, Contraction::Role lanes,
                             Contraction::Role lines);

// Whether the array is too large to be expected in the second-level cache.
bool IsLarge(const Contraction& contraction, Contraction::Array array);

// How many columns at a time are contiguous in all arrays that are not copied.
int64_t ColumnRun(const Contraction& contraction, const Copies& copies);

// A rough estimate for one core.
int64_t Nanoseconds(const Contraction& contraction);

}  // namespace thunkrt
