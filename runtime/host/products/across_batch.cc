// Tiny matrices fill vectors best with one in each lane. A block is a panel's width of them, and a
// copy has a line for each element of a matrix.
#include <utility>

#include "runtime/host/products/block_product.h"
#include "runtime/host/products/dense_copy.h"

namespace thunkrt {
namespace {

using enum Contraction::Array;
using enum Contraction::Role;

struct Matrices {
  DenseCopy copy;
  std::array<Table, kBatch> offsets;  // In the copy, by role.
};

Matrices PlanCopy(const Contraction& c, Contraction::Array array, Contraction::Role outer,
                  Contraction::Role inner) {
  if (c.Run(outer, array) > c.Run(inner, array)) std::swap(outer, inner);
  const ProductKernels kernels = c.Kernels();
  Matrices matrices;
  DenseCopy& copy = matrices.copy;
  copy.lane_offsets = c.Offsets(kBatch, array);
  const Table inner_offsets = c.Offsets(inner, array);
  for (const int64_t start : c.Offsets(outer, array)) {
    for (const int64_t offset : inner_offsets) copy.line_offsets.push_back(start + offset);
  }
  const int64_t lines = std::ssize(copy.line_offsets);
  const bool is_dense = copy.line_offsets == Multiples(lines, ByteWidth(c.TypeOf(array)));
  copy.order = Repacking::Order::kAcrossLines;
  copy.line_run = is_dense ? lines : c.Run(inner, array);
  copy.lane_run = c.BlockExtent(kBatch);
  copy.dense_line_bytes = kernels.panel_vectors * kernels.vector_bytes();
  copy.dense_bytes = lines * copy.dense_line_bytes;
  copy.AddPieces(0, copy.lane_run, 0, kernels);
  matrices.offsets[inner] = Multiples(c.Extent(inner), copy.dense_line_bytes);
  matrices.offsets[outer] = Multiples(c.Extent(outer), c.Extent(inner) * copy.dense_line_bytes);
  return matrices;
}

class AcrossBatch final : public BlockProduct {
 public:
  explicit AcrossBatch(const Contraction& contraction)
      : kernels_(contraction.Kernels()),
        lhs_(PlanCopy(contraction, kLhs, kRow, kDepth)),
        rhs_(PlanCopy(contraction, kRhs, kDepth, kColumn)),
        out_(PlanCopy(contraction, kOut, kRow, kColumn)) {}

  int64_t scratch_bytes() const override {
    return lhs_.copy.dense_bytes + rhs_.copy.dense_bytes + out_.copy.dense_bytes;
  }

  void Run(const Block& block) const override {
    const auto [rows, columns, depth, batch] = block.extents;
    std::byte* const lhs = block.scratch;
    std::byte* const rhs = lhs + lhs_.copy.dense_bytes;
    std::byte* const sums = rhs + rhs_.copy.dense_bytes;
    kernels_.pack_lhs.copy(lhs_.copy.Part(0, batch, 0, rows * depth), block.lhs, lhs);
    kernels_.pack_rhs.copy(rhs_.copy.Part(0, batch, 0, depth * columns), block.rhs, rhs);
    PanelProduct product{.lhs = lhs,
                         .lhs_rows = lhs_.offsets[kRow].data(),
                         .lhs_depths = lhs_.offsets[kDepth].data(),
                         .rhs_depths = rhs_.offsets[kDepth].data(),
                         .out_rows = out_.offsets[kRow].data(),
                         .rows = rows,
                         .columns = batch,
                         .depth = depth};
    for (int64_t column = 0; column < columns; ++column) {
      product.rhs = rhs + rhs_.offsets[kColumn][column];
      product.out = sums + out_.offsets[kColumn][column];
      kernels_.multiply_lanewise(product);
    }
    kernels_.unpack_out.copy(out_.copy.Part(0, batch, 0, rows * columns), sums, block.out);
  }

 private:
  const ProductKernels kernels_;
  const Matrices lhs_;
  const Matrices rhs_;
  const Matrices out_;
};

}  // namespace

std::unique_ptr<BlockProduct> PlanAcrossBatch(const Contraction& contraction) {
  return std::make_unique<AcrossBatch>(contraction);
}

}  // namespace thunkrt
