// The checks that all opcodes share, the rules for tuples and control flow, and the dispatch.
#include "hlo/shape_inference.h"

#include <algorithm>

#include "base/wording.h"
#include "hlo/async.h"
#include "hlo/shape_rules.h"

namespace thunkrt {
namespace shape_rules {
namespace {

using enum Opcode;

int CalleeCount(Opcode opcode) {
  switch (opcode) {
    case kConditional:
    case kCustomCall:
      return kVariadic;
    case kSelectAndScatter:
    case kWhile:
      return 2;
    case kAllReduce:
    case kAsync:
    case kCall:
    case kFusion:
    case kMap:
    case kReduce:
    case kReduceScatter:
    case kReduceWindow:
    case kScan:
    case kScatter:
    case kSort:
      return 1;
    default:
      return 0;
  }
}

bool TakesOnlyArrays(Opcode opcode) {
  switch (opcode) {
    case kAddDependency:
    case kAfterAll:
    case kAsync:
    case kCall:
    case kConditional:
    case kCopy:
    case kCustomCall:
    case kDomain:
    case kFusion:
    case kGetTupleElement:
    case kOptBarrier:
    case kRecv:
    case kRecvDone:
    case kSend:
    case kSendDone:
    case kTuple:
    case kWhile:
      return false;
    default:
      return true;
  }
}

absl::Status CheckCounts(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  const int operands = FollowsStart(instruction) ? 1 : Info(opcode).operand_count;
  REQUIRE(operands == kVariadic || std::ssize(instruction.operands) == operands,
          OpName(instruction), " takes ", Counted(operands, "operand"), ", not ",
          instruction.operands.size());
  const int callees = FollowsStart(instruction) ? 0 : CalleeCount(opcode);
  REQUIRE(callees == kVariadic || std::ssize(instruction.callees) == callees, OpName(instruction),
          " calls ", callees, " computations, not ", instruction.callees.size());
  return absl::OkStatus();
}

absl::Status CheckArrayOperands(const Instruction& instruction) {
  REQUIRE(!instruction.operands.empty() || Info(instruction.opcode).operand_count == 0,
          OpName(instruction), " needs an operand");
  for (const Instruction* operand : instruction.operands) {
    REQUIRE(operand->shape.is_array(), Describe(*operand), " must be an array");
  }
  return absl::OkStatus();
}

absl::Status CheckStartShape(const Instruction& start) {
  if (HasBareResult(start)) return absl::OkStatus();
  const std::vector<Shape>& parts = start.shape.elements;
  REQUIRE(parts.size() >= 2, "the shape must be a tuple of the operands and the result");
  const Shape operands = Shape::Tuple(ShapesOf(start.operands));
  REQUIRE(parts[0] == operands || (start.operands.size() == 1 && parts[0] == operands.elements[0]),
          "the shape must begin with that of the operands, ", operands.ToString());
  return absl::OkStatus();
}

Inferred AfterStart(const Instruction& instruction) {
  const Instruction& before = *instruction.operands[0];
  REQUIRE(before.opcode == instruction.opcode && IsInFlight(before), "the operand '", before.name,
          "' must come from ", OpName(instruction.opcode, AsyncPhase::kStart));
  REQUIRE(instruction.phase == AsyncPhase::kDone || instruction.shape == before.shape,
          "the shape must be that of ", Describe(before));
  return ResultShape(before);
}

Inferred Constant(const Instruction& instruction) {
  const Literal& literal = instruction.literal();
  REQUIRE(literal.shape().is_array() && std::ssize(literal.bytes()) == literal.shape().byte_size(),
          "the value does not fill ", literal.shape().ToString());
  return literal.shape();
}

Inferred GetTupleElement(const Instruction& instruction) {
  const Instruction& tuple = *instruction.operands[0];
  const int64_t index = instruction.index();
  REQUIRE(index >= 0 && index < std::ssize(tuple.shape.elements), Describe(tuple),
          " has no tuple element ", index);
  return tuple.shape.elements[index];
}

// `result`, provided that `tokens` are tokens.
Inferred After(Operands tokens, const Shape& result) {
  for (const Instruction* token : tokens) {
    REQUIRE(token->shape.is_token(), Describe(*token), " must be a token");
  }
  return result;
}

Inferred Call(const Instruction& instruction) {
  const Computation& callee = *instruction.callees[0];
  RETURN_IF_ERROR(CheckSignature(callee, ShapesOf(instruction.operands), callee.root()->shape));
  return callee.root()->shape;
}

Inferred While(const Instruction& instruction) {
  const std::vector<Shape> state = ShapesOf(instruction.operands);
  const Computation& body = *instruction.callees[1];
  // With one array, only the body tells XLA's form from the flat one.
  const bool is_flat = state.size() != 1 || (!state[0].is_tuple() && body.root()->shape.is_tuple());
  REQUIRE(!is_flat || std::ranges::none_of(state, &Shape::is_tuple),
          "a while with several operands cannot take tuples");
  Shape result = is_flat ? Shape::Tuple(state) : state[0];
  RETURN_IF_ERROR(CheckSignature(*instruction.callees[0], state, Shape::Array(ElementType::kPred)));
  RETURN_IF_ERROR(CheckSignature(body, state, result));
  return result;
}

Inferred Conditional(const Instruction& instruction) {
  REQUIRE(!instruction.operands.empty() && !instruction.callees.empty(),
          "conditional needs a selector, and true_computation and false_computation, or "
          "branch_computations");
  const Instruction& selector = *instruction.operands[0];
  const bool is_pred = selector.type() == ElementType::kPred;
  RETURN_IF_ERROR(CheckScalarOf(selector, is_pred ? ElementType::kPred : ElementType::kS32));
  REQUIRE(!is_pred || instruction.callees.size() == 2, "a pred chooses between two branches, not ",
          instruction.callees.size());
  const Shape& result = instruction.callees[0]->root()->shape;
  Operands rest = Operands(instruction.operands).subspan(1);
  for (const Computation* branch : instruction.callees) {
    const Operands arguments = rest.subspan(0, branch->parameters().size());
    RETURN_IF_ERROR(CheckSignature(*branch, ShapesOf(arguments), result));
    rest.remove_prefix(arguments.size());
  }
  REQUIRE(rest.empty(), "no branch takes ", Describe(*rest[0]));
  return result;
}

Inferred Dispatch(const Instruction& instruction) {
  if (IsElementwise(instruction.opcode)) return Elementwise(instruction);
  // clang-format off
  switch (instruction.opcode) {
    case kAddDependency: return After({instruction.operands[1]}, instruction.operand_shape(0));
    case kAfterAll: return After(instruction.operands, Shape::Token());
    case kAsync: case kCall: case kFusion: return Call(instruction);
    case kBatchNormGrad: case kBatchNormInference: case kBatchNormTraining:
      return BatchNorm(instruction);
    case kBitcast: return Bitcast(instruction);
    case kBitcastConvert: return BitcastConvert(instruction);
    case kBroadcast: return Broadcast(instruction);
    case kCholesky: return Cholesky(instruction);
    case kConcatenate: return Concatenate(instruction);
    case kConditional: return Conditional(instruction);
    case kConstant: return Constant(instruction);
    case kConvolution: return Convolution(instruction);
    case kCopy: case kDomain: case kOptBarrier: return instruction.operand_shape(0);
    case kCustomCall: return instruction.shape;
    case kDot: return Dot(instruction);
    case kDynamicSlice: return DynamicSlice(instruction);
    case kDynamicUpdateSlice: return DynamicUpdateSlice(instruction);
    case kFft: return Fft(instruction);
    case kGather: return Gather(instruction);
    case kGetDimensionSize: return GetDimensionSize(instruction);
    case kGetTupleElement: return GetTupleElement(instruction);
    case kIota: return Iota(instruction);
    case kMap: return Map(instruction);
    case kPad: return Pad(instruction);
    case kParameter: return instruction.shape;
    case kPartitionId: case kReplicaId: return Shape::Array(ElementType::kU32);
    case kRaggedDot: return RaggedDot(instruction);
    case kReduce: return Reduce(instruction);
    case kReduceWindow: return ReduceWindow(instruction);
    case kReshape: return Reshape(instruction);
    case kReverse: return Reverse(instruction);
    case kRng: return Rng(instruction);
    case kRngBitGenerator: return RngBitGenerator(instruction);
    case kRngGetAndUpdateState: return Shape::Array(ElementType::kU64, {2});
    case kScan: return Scan(instruction);
    case kScatter: return Scatter(instruction);
    case kSelectAndScatter: return SelectAndScatter(instruction);
    case kSlice: return Slice(instruction);
    case kSort: return Sort(instruction);
    case kTopK: return TopK(instruction);
    case kTranspose: return Transpose(instruction);
    case kTriangularSolve: return TriangularSolve(instruction);
    case kTuple: return Shape::Tuple(ShapesOf(instruction.operands));
    case kWhile: return While(instruction);
    default: CHECK(Communicates(instruction.opcode)); return Communication(instruction);
  }
  // clang-format on
}

}  // namespace
}  // namespace shape_rules

absl::StatusOr<Shape> InferShape(const Instruction& instruction) {
  REQUIRE(HasPhase(instruction.opcode, instruction.phase), OpName(instruction),
          " is not supported");
  RETURN_IF_ERROR(shape_rules::CheckCounts(instruction));
  if (FollowsStart(instruction)) return shape_rules::AfterStart(instruction);
  if (shape_rules::TakesOnlyArrays(instruction.opcode)) {
    RETURN_IF_ERROR(shape_rules::CheckArrayOperands(instruction));
  }
  if (instruction.phase == AsyncPhase::kStart) {
    RETURN_IF_ERROR(shape_rules::CheckStartShape(instruction));
  }
  return shape_rules::Dispatch(instruction);
}

}  // namespace thunkrt
