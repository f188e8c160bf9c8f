#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "runtime/host/products/kernels.h"

namespace thunkrt {

using Table = std::vector<int64_t>;  // Of offsets in bytes.

inline Table Multiples(int64_t count, int64_t step) {
  Table table(count);
  for (int64_t i = 0; i < count; ++i) table[i] = i * step;
  return table;
}

// One array's block as a matrix, and the tables of the Repacking to or from its dense copy.
struct DenseCopy {
  // Covers the lanes [first, end), which start at `dense_offset`.
  void AddPieces(int64_t first, int64_t end, int64_t dense_offset, const ProductKernels& kernels) {
    for (int64_t lane = first; lane < end; lane += pieces.back().count) {
      pieces.push_back({lane, std::min({kernels.lanes, end - lane, lane_run - lane % lane_run}),
                        dense_offset + (lane - first) * kernels.word_bytes});
    }
  }

  Repacking Part(size_t first_piece, int64_t end_lane, int64_t first_line, int64_t end_line) const {
    return {order,
            lane_offsets.data(),
            &pieces[first_piece],
            end_lane,
            line_offsets.data(),
            first_line,
            end_line,
            line_run,
            dense_line_bytes};
  }

  Table lane_offsets;
  Table line_offsets;
  Repacking::Order order = Repacking::Order::kScattered;
  int64_t lane_run = 1;  // That no piece may cross.
  int64_t line_run = 1;
  std::vector<Repacking::Piece> pieces;
  int64_t dense_line_bytes = 0;
  int64_t dense_bytes = 0;
};

}  // namespace thunkrt
