#include "runtime/host/products/contraction.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/arithmetic.h"

namespace thunkrt {

int64_t Contraction::Extent(Role role) const {
  int64_t extent = 1;
  for (const Loop& loop : loops) {
    if (loop.role == role) extent *= loop.size;
  }
  return extent;
}

int64_t Contraction::BlockExtent(Role role) const {
  int64_t extent = 1;
  for (const Loop& loop : loops) {
    if (loop.role == role) extent *= loop.block;
  }
  return extent;
}

int64_t Contraction::LastBlockExtent(Role role) const {
  int64_t extent = 1;
  for (const Loop& loop : loops) {
    if (loop.role == role) extent *= (loop.size - 1) % loop.block + 1;
  }
  return extent;
}

int64_t Contraction::Tiles() const {
  int64_t tiles = 1;
  for (const Loop& loop : loops) {
    if (loop.role != kDepth) tiles *= CeilDiv(loop.size, loop.block);
  }
  return tiles;
}

int64_t Contraction::Run(Role role, Array array) const {
  int64_t run = 1;
  for (const Loop& loop : std::views::reverse(loops)) {
    if (loop.role != role || loop.block == 1) continue;
    if (loop.strides[array] != run) break;
    run *= loop.block;
  }
  return run;
}

std::vector<int64_t> Contraction::Offsets(Role role, Array array) const {
  std::vector<int64_t> table(BlockExtent(role));
  int64_t filled = 1;
  for (const Loop& loop : std::views::reverse(loops)) {
    if (loop.role != role) continue;
    const int64_t stride = loop.strides[array] * ByteWidth(TypeOf(array));
    for (int64_t i = filled; i < filled * loop.block; ++i) table[i] = table[i - filled] + stride;
    filled *= loop.block;
  }
  return table;
}

ElementType Contraction::TypeOf(Array array) const {
  return std::array{types.lhs, types.rhs, types.out}[array];
}

ProductKernels Contraction::Kernels() const {
  return *FindProductKernels(types, /*may_group=*/method == Method::kPanels);
}

void Contraction::Split(Role role, int64_t limit, int64_t grain) {
  int64_t inner = 1;
  bool is_full = false;
  for (Loop& loop : std::views::reverse(loops)) {
    if (loop.role != role) continue;
    const int64_t most = is_full ? 1 : std::max<int64_t>(limit / inner, 1);
    if (loop.size <= most) {
      loop.block = std::max<int64_t>(loop.size, 1);
      inner *= loop.block;
      continue;
    }
    // Blocks of nearly equal size.
    loop.block = CeilDiv(loop.size, CeilDiv(loop.size, most));
    if (inner == 1 && !is_full) loop.block = std::min(RoundUp(loop.block, grain), loop.size);
    is_full = true;
  }
}

void Contraction::Transpose() {
  for (Loop& loop : loops) {
    std::swap(loop.strides[kLhs], loop.strides[kRhs]);
    if (loop.role == kRow || loop.role == kColumn) loop.role = loop.role == kRow ? kColumn : kRow;
  }
  std::swap(offsets[kLhs], offsets[kRhs]);
  std::swap(types.lhs, types.rhs);
  first_operand = first_operand == kLhs ? kRhs : kLhs;
}

}  // namespace thunkrt
