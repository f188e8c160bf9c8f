// With very few columns, vectors are better filled along the depth. The lhs is read where it is, in
// *chunks* of up to a vector. So is the rhs, unless it needs a copy to have the same chunks.
#include <vector>

#include "runtime/host/products/block_product.h"
#include "runtime/host/products/blocking.h"
#include "runtime/host/products/dense_copy.h"

namespace thunkrt {
namespace {

using enum Contraction::Array;
using enum Contraction::Role;

class Dots final : public BlockProduct {
 public:
  explicit Dots(const Contraction& c)
      : kernels_(c.Kernels()),
        copies_rhs_(ChooseCopies(c, kernels_).rhs),
        rhs_{.lane_offsets = c.Offsets(kDepth, kRhs),
             .line_offsets = c.Offsets(kColumn, kRhs),
             .order = c.Run(kDepth, kRhs) >= c.Run(kDepth, kLhs) ? Repacking::Order::kAlongLanes
                      : c.Run(kColumn, kRhs) > 2                 ? Repacking::Order::kAcrossLines
                                                                 : Repacking::Order::kScattered,
             .lane_run = c.Run(kDepth, kLhs),
             .line_run = c.Run(kColumn, kRhs)},
        lhs_rows_(c.Offsets(kRow, kLhs)),
        out_rows_(c.Offsets(kRow, kOut)),
        out_columns_(c.Offsets(kColumn, kOut)) {
    rhs_.AddPieces(0, c.BlockExtent(kDepth), 0, kernels_);
    const Table lhs_depths = c.Offsets(kDepth, kLhs);
    const int64_t last_depth = c.LastBlockExtent(kDepth);
    for (Repacking::Piece& piece : rhs_.pieces) {
      piece.dense_offset = rhs_.dense_line_bytes;
      rhs_.dense_line_bytes += kernels_.vector_bytes();
      chunks_.push_back({lhs_depths[piece.first],
                         copies_rhs_ ? piece.dense_offset : rhs_.lane_offsets[piece.first],
                         piece.count});
      if (piece.first >= last_depth) continue;
      short_chunks_.push_back(chunks_.back());
      short_chunks_.back().count = std::min(piece.count, last_depth - piece.first);
    }
    rhs_columns_ =
        copies_rhs_ ? Multiples(c.BlockExtent(kColumn), rhs_.dense_line_bytes) : rhs_.line_offsets;
  }

  int64_t scratch_bytes() const override {
    return copies_rhs_ ? std::ssize(rhs_columns_) * rhs_.dense_line_bytes : 0;
  }

  void Run(const Block& block) const override {
    const auto [rows, columns, depth, batch] = block.extents;
    if (copies_rhs_ && !block.repeats_rhs) {
      kernels_.pack_rhs.copy(rhs_.Part(0, depth, 0, columns), block.rhs, block.scratch);
    }
    const auto& chunks = depth == std::ssize(rhs_.lane_offsets) ? chunks_ : short_chunks_;
    kernels_.multiply_dots({.lhs = block.lhs,
                            .lhs_rows = lhs_rows_.data(),
                            .rhs = copies_rhs_ ? block.scratch : block.rhs,
                            .rhs_columns = rhs_columns_.data(),
                            .out = block.out,
                            .out_rows = out_rows_.data(),
                            .out_columns = out_columns_.data(),
                            .chunks = chunks.data(),
                            .chunk_count = std::ssize(chunks),
                            .rows = rows,
                            .columns = columns,
                            .accumulate = !block.starts_depth});
  }

 private:
  const ProductKernels kernels_;
  const bool copies_rhs_;
  DenseCopy rhs_;
  const Table lhs_rows_;
  const Table out_rows_;
  const Table out_columns_;
  Table rhs_columns_;
  std::vector<DotProducts::Chunk> chunks_;
  std::vector<DotProducts::Chunk> short_chunks_;  // For the last block of the depth.
};

}  // namespace

std::unique_ptr<BlockProduct> PlanDots(const Contraction& contraction) {
  return std::make_unique<Dots>(contraction);
}

}  // namespace thunkrt
