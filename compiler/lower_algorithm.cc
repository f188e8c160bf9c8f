// For the calls of passes/libraries/algorithms.h.
#include <array>

#include "absl/strings/match.h"
#include "compiler/lower.h"
#include "passes/custom_calls/config.h"
#include "passes/libraries/sort_keys.h"
#include "passes/patterns.h"

namespace thunkrt {
namespace {

using enum Opcode;

SortOp DescribeSort(const Computation& fusion, const Instruction& sort) {
  const absl::Span<const int64_t> dims = sort.operand_shape(0).dims;
  const size_t axis = sort.opcode == kTopK ? dims.size() - 1 : sort.dimensions()[0];
  SortOp op{.outer = Product(dims.first(axis)),
            .length = dims[axis],
            .inner = Product(dims.subspan(axis + 1)),
            .kept = ResultDims(sort)[axis]};
  const auto parameter = [&](int64_t operand) -> std::optional<int32_t> {
    if (operand >= std::ssize(sort.operands) || sort.operands[operand]->opcode != kParameter) {
      return std::nullopt;
    }
    return static_cast<int32_t>(sort.operands[operand]->index());
  };
  for (const Instruction* each : fusion.parameters()) op.types.push_back(each->type());
  for (const SortKey& key : SortKeys(sort)) {
    op.keys.push_back({*parameter(key.operand), key.descending, key.total_order});
  }
  for (const Instruction* result : fusion.Results()) {
    // Only positions are converted.
    const Instruction* element = result->opcode == kConvert ? result->operands[0] : result;
    op.sources.push_back(parameter(element == &sort ? 0 : element->index()));
  }
  return op;
}

// From the name and the settings that passes/libraries/lapack.h has given it.
void DescribeLapackCall(const Instruction& call, MatrixOp& op) {
  using enum MatrixOp::Kind;
  const auto& attr = call.attr<CustomCallAttr>();
  constexpr std::array<std::pair<const char*, MatrixOp::Kind>, 7> kKinds = {{{"potrf", kCholesky},
                                                                             {"getrf", kLu},
                                                                             {"geqrf", kQr},
                                                                             {"gqr", kFormQ},
                                                                             {"mqr", kMultiplyByQ},
                                                                             {"evd", kEigh},
                                                                             {"gesdd", kSvd}}};
  for (const auto& [name, kind] : kKinds) {
    if (absl::StrContains(attr.target, name)) op.kind = kind;
  }
  const custom_calls::Config config = *custom_calls::Config::Parse(attr.backend_config);
  op.lower = config.Letter("uplo", "L").ok();
  op.transposed = op.conjugated = *config.Flag("transpose", false);
  if (call.operands.size() > 1) op.reflectors = call.operand_shape(1).dims.back();
  if (config.Letter("mode", "S").ok()) op.vectors = MatrixOp::Vectors::kThin;
  if (config.Letter("mode", "A").ok()) op.vectors = MatrixOp::Vectors::kFull;
}

MatrixOp DescribeMatrixCall(const Instruction& call) {
  const absl::Span<const int64_t> dims = call.operand_shape(0).dims;
  MatrixOp op{.type = call.operands[0]->type(),
              .batch = Product(dims.first(dims.size() - 2)),
              .rows = dims[dims.size() - 2],
              .columns = dims.back()};
  if (call.opcode == kCustomCall) {
    DescribeLapackCall(call, op);
  } else {
    const auto& attr = call.attr<TriangularAttr>();
    op.kind = MatrixOp::Kind::kSolve;
    op.lower = attr.lower;
    op.unit_diagonal = attr.unit_diagonal;
    op.transposed = attr.transpose != MatrixTranspose::kNone;
    op.conjugated = attr.transpose == MatrixTranspose::kAdjoint;
  }
  if (op.kind == MatrixOp::Kind::kSolve || op.kind == MatrixOp::Kind::kMultiplyByQ) {
    op.right_columns = call.operands.back()->dims().back();
  }
  return op;
}

}  // namespace

std::optional<Operation> LowerAlgorithm(const Lowering& lowering, const Step& step) {
  const auto with_buffers = [&](auto op) {
    for (const BufferId id : step.operands) op.operands.push_back(lowering.slice(id));
    for (const BufferId id : step.results) op.results.push_back(lowering.slice(id));
    return op;
  };
  const Computation& fusion = *step.instruction->callees[0];
  for (const Instruction* member : fusion.instructions()) {
    const Opcode opcode = member->opcode;
    if (opcode == kSort || opcode == kTopK) return with_buffers(DescribeSort(fusion, *member));
    if (opcode == kCustomCall || opcode == kTriangularSolve) {
      return with_buffers(DescribeMatrixCall(*member));
    }
  }
  return std::nullopt;
}

}  // namespace thunkrt
