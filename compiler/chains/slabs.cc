#include "compiler/chains/slabs.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "codegen/tiling.h"
#include "compiler/lower.h"
#include "passes/kernel_shape.h"
#include "passes/library_calls.h"
#include "passes/patterns.h"

namespace thunkrt {
namespace {

// Of the largest product's result. A few such slabs fit the second-level cache.
constexpr int64_t kSlabBytes = 256 << 10;
// Each slab copies a product's rhs anew. Only many rows of a thin one pay for that.
constexpr int64_t kMinSlabRows = 128;
constexpr int64_t kMaxThinSide = 256;

int64_t ElementsOf(const GemmOp::Matrix& matrix) {
  return matrix.buffer.size / ByteWidth(matrix.type);
}

// Whether each matrix of the batch lies in its own share of the buffer, in order.
bool IsBatchMajor(const GemmOp& op, const GemmOp::Matrix& matrix, int64_t rows, int64_t columns) {
  if (ElementsOf(matrix) % Product(op.batch) != 0) return false;
  const int64_t share = ElementsOf(matrix) / Product(op.batch);
  const Dims strides = RowMajorStrides(op.batch);
  for (size_t d = 0; d < strides.size(); ++d) {
    if (op.batch[d] > 1 && matrix.batch_strides[d] != strides[d] * share) return false;
  }
  return matrix.offset + (rows - 1) * matrix.row_stride + (columns - 1) * matrix.column_stride <
         share;
}

class Cutter {
 public:
  // With `rows` of 1, a slab is a whole matrix.
  Cutter(int64_t matrices, int64_t rows, const codegen::Target::Traits& traits)
      : chain_{.matrices = matrices, .rows = rows}, traits_(traits) {}

  std::optional<ChainOp> Cut(const Instructions& members) && {
    for (const Instruction* member : members) {
      for (const Instruction* operand : member->operands) {
        if (IsLink(operand) && !lies_in_slabs_[UnderAliases(operand)]) return std::nullopt;
      }
      if (!(IsLibraryCall(*member) ? AddProduct(*member) : AddKernel(*member))) return std::nullopt;
    }
    const int64_t row_bytes = LargestProductBytes(members) / chain_.matrices / chain_.rows;
    const int64_t parts =
        std::max<int64_t>(chain_.rows / std::max(kMinSlabRows, kSlabBytes / row_bytes), 1);
    chain_.slab_rows = CeilDiv(chain_.rows, parts);
    return std::move(chain_);
  }

 private:
  bool IsLink(const Instruction* operand) const {
    return lies_in_slabs_.contains(UnderAliases(operand));
  }

  bool LiesInSlabs(const GemmOp& op, const GemmOp::Matrix& matrix, int64_t rows,
                   int64_t columns) const {
    return IsBatchMajor(op, matrix, rows, columns) &&
           (chain_.rows == 1 || (matrix.column_stride == 1 && matrix.row_stride == columns &&
                                 ElementsOf(matrix) == chain_.matrices * rows * columns));
  }

  bool AddProduct(const Instruction& call) {
    std::optional<GemmOp> op = DescribeGemm(call);
    if (!op || Product(op->batch) != chain_.matrices) return false;
    const auto is_link = [&](const GemmOp::Matrix& matrix) {
      return IsLink(call.operands[matrix.buffer.allocation]);
    };
    if (chain_.rows > 1) {
      if (is_link(op->rhs)) op->Transpose();
      if (is_link(op->rhs) || op->m != chain_.rows || std::min(op->n, op->k) > kMaxThinSide) {
        return false;
      }
    }
    if ((is_link(op->lhs) && !LiesInSlabs(*op, op->lhs, op->m, op->k)) ||
        (is_link(op->rhs) && !LiesInSlabs(*op, op->rhs, op->k, op->n))) {
      return false;
    }
    lies_in_slabs_[&call] = LiesInSlabs(*op, op->out, op->m, op->n);
    chain_.steps.emplace_back(*std::move(op));
    return true;
  }

  // Its tiles must walk through its results and its links in step.
  bool AddKernel(const Instruction& call) {
    const Computation& fusion = *call.callees[0];
    const KernelShape shape(fusion);
    const codegen::Tiling tiling = codegen::ChooseTilings(fusion, traits_, 1)[0];
    const bool by_rows = tiling.kind == codegen::KernelKind::kRows;
    const int64_t lines = tiling.outer * tiling.group;
    const int64_t elements = lines * tiling.inner;
    if ((!by_rows && tiling.kind != codegen::KernelKind::kLoop) ||
        (by_rows && lines != shape.rows()->count) || StandsAlone(*fusion.root(), Platform::kHost) ||
        tiling.outer % (chain_.matrices * chain_.rows) != 0) {
      return false;
    }
    const auto is_in_step = [&](const Instruction* array) {
      const int64_t count = Product(ResultDims(*array));
      return shape.IsAligned(*array) && (count == elements || (by_rows && count == lines));
    };
    for (size_t i = 0; i < call.operands.size(); ++i) {
      if (IsLink(call.operands[i]) && !is_in_step(fusion.parameters()[i])) return false;
    }
    lies_in_slabs_[&call] = true;
    chain_.steps.emplace_back(KernelOp{});
    return std::ranges::all_of(fusion.Results(), is_in_step);
  }

  ChainOp chain_;
  const codegen::Target::Traits& traits_;
  absl::flat_hash_map<const Instruction*, bool> lies_in_slabs_;  // For each member so far.
};

}  // namespace

bool IsAlias(const Instruction& instruction) {
  return instruction.opcode == Opcode::kReshape || instruction.opcode == Opcode::kGetTupleElement;
}

const Instruction* UnderAliases(const Instruction* value) {
  while (IsAlias(*value)) value = value->operands[0];
  return value;
}

std::optional<GemmOp> DescribeGemm(const Instruction& call) {
  if (!IsLibraryCall(call) || call.operands.size() != 2 || !call.shape.is_array()) {
    return std::nullopt;
  }
  return LowerGemm(*call.callees[0], {{{0, 0, call.operand_shape(0).byte_size()},
                                       {1, 0, call.operand_shape(1).byte_size()}},
                                      {2, 0, call.shape.byte_size()}});
}

int64_t LargestProductBytes(const Instructions& members) {
  int64_t bytes = 0;
  for (const Instruction* member : members) {
    if (IsLibraryCall(*member)) bytes = std::max(bytes, member->shape.byte_size());
  }
  return bytes;
}

std::optional<ChainOp> CutIntoSlabs(const Instructions& members,
                                    const codegen::Target::Traits& traits) {
  const GemmOp first = *DescribeGemm(*members[0]);
  std::optional<ChainOp> by_rows = Cutter(Product(first.batch), first.m, traits).Cut(members);
  return by_rows ? by_rows : Cutter(Product(first.batch), 1, traits).Cut(members);
}

}  // namespace thunkrt
