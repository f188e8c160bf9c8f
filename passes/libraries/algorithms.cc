#include "passes/libraries/algorithms.h"

#include <algorithm>
#include <limits>

#include "absl/strings/match.h"
#include "passes/libraries/call_builder.h"
#include "passes/libraries/lapack.h"
#include "passes/libraries/sort_keys.h"
#include "passes/patterns.h"

namespace thunkrt {
namespace {

using enum Opcode;

// A few passes of a fused kernel go through many short rows faster.
constexpr int64_t kMaxFusedTopK = 4;
constexpr int64_t kMaxFusedTopKLength = 128;
constexpr int64_t kMinFusedTopKRows = 1024;

bool IsEmpty(const Shape& shape) { return shape.is_array() && shape.element_count() == 0; }

bool SuitsFusedTopK(const Instruction& topk) {
  const Shape& input = topk.operand_shape(0);
  return topk.attr<TopKAttr>().k <= kMaxFusedTopK && ByteWidth(input.type) <= 4 &&
         input.type != ElementType::kU32 && input.dims.back() <= kMaxFusedTopKLength &&
         input.element_count() >= kMinFusedTopKRows * input.dims.back();
}

Instruction* Zeros(Builder& builder, const Shape& shape) {
  return builder.Splat(Literal::FromInteger(shape.type, 0), shape.dims);
}

// Finishes a call that gives the `written` results of `inner`, and puts them in their places among
// `results`, which stand in for the rest. A sort writes positions as s32, whatever their type.
Instruction* Finish(CallBuilder& call, Builder& builder, Instruction* inner, const Dims& written,
                    Instructions results) {
  if (inner->shape.is_array()) return call.Finish(inner);
  Instructions chosen;
  for (const int64_t i : written) {
    Instruction* element = call.inner().Element(inner, i);
    const bool counts = inner->opcode == kSort && inner->operands[i]->opcode == kIota;
    chosen.push_back(counts ? call.inner().Convert(element, ElementType::kS32) : element);
  }
  const Instructions given =
      builder.Elements(call.Finish(chosen.size() == 1 ? chosen[0] : call.inner().Tuple(chosen)));
  for (size_t i = 0; i < written.size(); ++i) {
    results[written[i]] = builder.Convert(given[i], results[written[i]]->type());
  }
  return builder.Tuple(std::move(results));
}

Instructions ZerosForResults(Builder& builder, const Instruction& instruction) {
  Instructions zeros;
  for (const Shape& shape : instruction.shape.elements) zeros.push_back(Zeros(builder, shape));
  return zeros;
}

bool CountsPositions(const Instruction& operand, int64_t dimension) {
  return operand.opcode == kIota && operand.index() == dimension && IsInteger(operand.type()) &&
         ByteWidth(operand.type()) >= 4 &&
         operand.dims()[dimension] <= std::numeric_limits<int32_t>::max();
}

// It does not make the results that nobody uses, nor read an iota of positions.
Instruction* CallSort(Module& module, Builder& builder, const Instruction& sort,
                      const Instructions& operands, const Instructions& users) {
  Dims used;
  for (int64_t i = 0; i < std::ssize(sort.shape.elements); ++i) {
    const auto reads = [&](const Instruction* user) {
      return user->opcode != kGetTupleElement || user->index() == i;
    };
    if (users.empty() || std::ranges::any_of(users, reads)) used.push_back(i);
  }
  const std::vector<SortKey> keys = SortKeys(sort);
  CallBuilder call(module, builder, sort.opcode);
  Instructions inputs;
  for (int64_t i = 0; i < std::ssize(operands); ++i) {
    const bool is_key = std::ranges::count(keys, i, &SortKey::operand) > 0;
    if (!is_key && CountsPositions(*operands[i], sort.dimensions()[0])) {
      inputs.push_back(call.inner().Clone(*operands[i], {}));
    } else if (is_key || std::ranges::count(used, i) > 0) {
      inputs.push_back(call.Take(operands[i]));
    } else {
      inputs.push_back(Zeros(call.inner(), operands[i]->shape));
    }
  }
  return Finish(call, builder, call.inner().Clone(sort, inputs), used,
                ZerosForResults(builder, sort));
}

// X A = B is A^T X^T = B^T.
Instruction* SolveFromTheLeft(Module& module, Builder& builder, const Instruction& solve,
                              const Instructions& operands) {
  TriangularAttr attr = solve.attr<TriangularAttr>();
  expr::Tracer tracer(module, builder);
  const bool from_left = std::exchange(attr.left_side, true);
  const bool adjoint = attr.transpose == MatrixTranspose::kAdjoint;
  const auto turned = [&](const expr::Array& x) {
    return from_left ? x : adjoint ? Adjoint(x) : Transpose(x);
  };
  if (!from_left) {
    attr.transpose = attr.transpose == MatrixTranspose::kNone ? MatrixTranspose::kTranspose
                                                              : MatrixTranspose::kNone;
  }
  Instruction* b = tracer.Use(turned(tracer.Wrap(operands[1])));
  CallBuilder call(module, builder, kTriangularSolve);
  const Instructions inputs = {call.Take(operands[0]), call.Take(b)};
  Instruction* x = call.Finish(call.inner().Add(kTriangularSolve, b->shape, inputs, attr));
  return tracer.Use(turned(tracer.Wrap(x)));
}

Instruction* CallAlgorithm(Module& module, Builder& builder, const Instruction& instruction,
                           const Instructions& operands) {
  CallBuilder call(module, builder, instruction.opcode);
  Instructions inputs;
  for (Instruction* operand : operands) inputs.push_back(call.Take(operand));
  Instructions results = ZerosForResults(builder, instruction);
  Dims written = Sequence(std::ssize(results));
  if (instruction.opcode == kCustomCall &&
      absl::StrContains(instruction.attr<CustomCallAttr>().target, "gesdd")) {
    // In the order of a MatrixOp: the values, the status and any vectors. Result 0 is a spoilt copy
    // of the operand, which nothing reads.
    written = IsEmpty(results[2]->shape) ? Dims{1, 4} : Dims{1, 4, 2, 3};
  }
  return Finish(call, builder, call.inner().Clone(instruction, inputs), written, results);
}

Instruction* CallCholesky(Module& module, Builder& builder, bool lower, Instruction* operand) {
  expr::Tracer tracer(module, builder);
  const expr::Array a = tracer.Wrap(operand);
  const Instruction& potrf = *tracer.Use(lapack::Potrf(a, lower)[0])->operands[0];
  const expr::Arrays results =
      tracer.Wrap(builder.Elements(CallAlgorithm(module, builder, potrf, {operand})));
  const expr::Array written = lower ? RowIndex(a) >= ColumnIndex(a) : RowIndex(a) <= ColumnIndex(a);
  const expr::Array info = Reshape(results[1], Join(results[1].dims(), {1, 1}));
  return tracer.Use(Select(Equal(info, 0), Select(written, results[0], 0),
                           std::numeric_limits<double>::quiet_NaN()));
}

}  // namespace

bool HostHasAlgorithm(const Instruction& instruction) {
  const auto has_data = [&] {
    return Product(ResultDims(instruction)) > 0 &&
           std::ranges::none_of(instruction.operands, IsEmpty, &Instruction::shape);
  };
  switch (instruction.opcode) {
    case kCustomCall:
      // LowerCustomCalls leaves only those of lapack.h, and callbacks, which have effects.
      return !HasEffects(instruction);
    case kFft:
      return has_data();
    case kCholesky:
    case kTriangularSolve:
      return !IsNarrowFloat(instruction.type()) && has_data();
    case kSort:
      return has_data() && !SortKeys(instruction).empty();
    case kTopK:
      return has_data() && !SortKeys(instruction).empty() && !SuitsFusedTopK(instruction);
    default:
      return false;
  }
}

void CallAlgorithms(Module& module, Computation& computation) {
  if (std::ranges::any_of(computation.instructions(), [](const Instruction* each) {
        return each->opcode == kSort && !HostHasAlgorithm(*each);
      })) {
    Rewrite(
        computation, [&](Builder& builder, const Instruction& each, const Instructions& operands) {
          return each.opcode == kSort ? ComputeKeysAhead(module, builder, each, operands) : nullptr;
        });
  }
  if (std::ranges::none_of(computation.instructions(),
                           [](const Instruction* each) { return HostHasAlgorithm(*each); })) {
    return;
  }
  const std::vector<Instructions> users = computation.Users();
  Rewrite(computation,
          [&](Builder& builder, const Instruction& instruction,
              const Instructions& operands) -> Instruction* {
            if (!HostHasAlgorithm(instruction)) return nullptr;
            switch (instruction.opcode) {
              case kSort:
              case kTopK:
                return CallSort(module, builder, instruction, operands, users[instruction.id]);
              case kCholesky:
                return CallCholesky(module, builder, instruction.attr<TriangularAttr>().lower,
                                    operands[0]);
              case kTriangularSolve:
                return SolveFromTheLeft(module, builder, instruction, operands);
              default:
                return CallAlgorithm(module, builder, instruction, operands);
            }
          });
}

}  // namespace thunkrt
