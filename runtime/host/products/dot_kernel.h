// The templates behind ProductKernels::multiply_dots.
#pragma once

#include <algorithm>

#include "runtime/host/products/kernels.h"
#include "runtime/host/products/vectors.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): they stand for registers.
namespace thunkrt {
namespace {  // NOLINT(google-build-namespaces)

template <typename V>
[[gnu::always_inline]] inline auto SumOfLanes(V lanes) {
  if constexpr (kLanesOf<V> == 2) {
    return lanes[0] + lanes[1];
  } else {
    return SumOfLanes(lanes.lo + lanes.hi);
  }
}

// For up to kColumns columns. Rows past the last repeat it, and are not stored.
template <typename Isa, typename Word, int kColumns>
void MultiplyDotTile(const DotProducts& p, int64_t row, int64_t column) {
  if constexpr (kColumns > 1) {
    if (p.columns - column < kColumns) {
      return MultiplyDotTile<Isa, Word, kColumns - 1>(p, row, column);
    }
  }
  constexpr int kLanes = Isa::kVectorBytes / sizeof(Word);
  using V = Vector<Word, kLanes>;
  const std::byte* lhs[kDotRows];
  const std::byte* rhs[kColumns];
  for (int r = 0; r < kDotRows; ++r) lhs[r] = p.lhs + p.lhs_rows[std::min(row + r, p.rows - 1)];
  for (int c = 0; c < kColumns; ++c) rhs[c] = p.rhs + p.rhs_columns[column + c];
  const int64_t next_rows = p.lhs_rows[std::min(row + kDotRows, p.rows - 1)] - p.lhs_rows[row];
  V sums[kDotRows][kColumns] = {};
  const auto load = [](const std::byte* from, int64_t count) {
    return Isa::kMasksLoads ? LoadMasked<Word, kLanes>(from, count)
                            : LoadFirst<Word, kLanes>(from, count);
  };
#pragma nounroll
  for (int64_t i = 0; i < p.chunk_count; ++i) {
    const DotProducts::Chunk chunk = p.chunks[i];
    V factors[kColumns];
#pragma unroll
    for (int c = 0; c < kColumns; ++c) factors[c] = load(rhs[c] + chunk.rhs_offset, chunk.count);
#pragma unroll
    for (int r = 0; r < kDotRows; ++r) {
      const V factor = load(lhs[r] + chunk.lhs_offset, chunk.count);
      __builtin_prefetch(lhs[r] + chunk.lhs_offset + next_rows, 0, 2);
#pragma unroll
      for (int c = 0; c < kColumns; ++c) sums[r][c] += factor * factors[c];
    }
  }
#pragma unroll
  for (int r = 0; r < kDotRows; ++r) {
    if (row + r >= p.rows) break;
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      std::byte* const to = p.out + p.out_rows[row + r] + p.out_columns[column + c];
      const Word sum = SumOfLanes(sums[r][c]);
      Store(p.accumulate ? Load<Word>(to) + sum : sum, to);
    }
  }
}

template <typename Isa, typename Word>
void MultiplyDots(const DotProducts& p) {
  constexpr int kColumns = Isa::kStripRows.size();
  for (int64_t row = 0; row < p.rows; row += kDotRows) {
    for (int64_t column = 0; column < p.columns; column += kColumns) {
      MultiplyDotTile<Isa, Word, kColumns>(p, row, column);
    }
  }
}

}  // namespace
}  // namespace thunkrt
// NOLINTEND(modernize-avoid-c-arrays)
