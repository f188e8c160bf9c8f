#include <utility>

#include "base/status.h"
#include "runtime/host/library_call.h"
#include "runtime/host/products/blocked_contraction.h"
#include "runtime/host/products/blocking.h"

namespace thunkrt {

absl::StatusOr<std::unique_ptr<LibraryCall>> PrepareGemm(const GemmOp& op, int workers) {
  using enum Contraction::Role;
  Contraction contraction{.offsets = {op.lhs.offset, op.rhs.offset, op.out.offset},
                          .types = {op.lhs.type, op.rhs.type, op.out.type}};
  if (!FindProductKernels(contraction.types)) {
    return Unimplemented("the host's library does not multiply ", Name(op.lhs.type), " by ",
                         Name(op.rhs.type), " into ", Name(op.out.type));
  }
  std::vector<Contraction::Loop>& loops = contraction.loops;
  for (size_t i = 0; i < op.batch.size(); ++i) {
    loops.push_back({kBatch,
                     op.batch[i],
                     {op.lhs.batch_strides[i], op.rhs.batch_strides[i], op.out.batch_strides[i]}});
  }
  loops.push_back({kRow, op.m, {op.lhs.row_stride, 0, op.out.row_stride}});
  loops.push_back({kColumn, op.n, {0, op.rhs.column_stride, op.out.column_stride}});
  loops.push_back({kDepth, op.k, {op.lhs.column_stride, op.rhs.row_stride, 0}});
  ChooseBlocks(contraction, workers);
  return PrepareContraction(std::move(contraction));
}

}  // namespace thunkrt
