// Elementwise operations, and those that move elements in a pattern known at compile time.
#include <algorithm>

#include "absl/strings/match.h"
#include "hlo/limits.h"
#include "hlo/shape_checks.h"
#include "hlo/shape_rules.h"

namespace thunkrt::shape_rules {
namespace {

using enum Opcode;

// The letters of the opcode table, by Kind.
constexpr absl::string_view kKindLetters = "PIFC";

absl::Status CheckScalarOrSame(const Instruction& operand, const Instruction& value) {
  REQUIRE(operand.dims().empty() || operand.dims() == value.dims(), Describe(operand),
          " must be a scalar or have the sizes of ", Describe(value));
  return absl::OkStatus();
}

// The operand whose shape the others follow.
absl::StatusOr<const Instruction*> CheckElementwiseOperands(const Instruction& instruction) {
  const Operands operands = instruction.operands;
  if (instruction.opcode == kSelect) {
    REQUIRE(operands[0]->type() == ElementType::kPred, Describe(*operands[0]), " must be a pred");
    RETURN_IF_ERROR(CheckScalarOrSame(*operands[0], *operands[1]));
    RETURN_IF_ERROR(CheckSameShape(*operands[1], *operands[2]));
    return operands[1];
  }
  if (instruction.opcode == kClamp) {
    for (const Instruction* bound : {operands[0], operands[2]}) {
      RETURN_IF_ERROR(CheckSameType(*bound, *operands[1]));
      RETURN_IF_ERROR(CheckScalarOrSame(*bound, *operands[1]));
    }
    return operands[1];
  }
  for (const Instruction* other : operands.subspan(1)) {
    RETURN_IF_ERROR(CheckSameShape(*operands[0], *other));
  }
  return operands[0];
}

absl::StatusOr<ElementType> ElementwiseType(const Instruction& instruction, ElementType operand) {
  switch (instruction.opcode) {
    case kAbs:
    case kImag:
    case kReal:
      return RealType(operand);
    case kCompare:
    case kIsFinite:
      return ElementType::kPred;
    case kComplex:
      REQUIRE(!IsNarrowFloat(operand), "no complex type has ", Name(operand), " parts");
      return operand == ElementType::kF32 ? ElementType::kC64 : ElementType::kC128;
    case kConvert:
      RETURN_IF_ERROR(DeclaredArray(instruction).status());
      return instruction.type();
    case kReducePrecision: {
      const auto& [exponent_bits, mantissa_bits] = instruction.attr<PrecisionAttr>();
      REQUIRE(exponent_bits >= 1 && mantissa_bits >= 0,
              "exponent_bits must be positive, and mantissa_bits not negative");
      return operand;
    }
    default:
      return operand;
  }
}

}  // namespace

Inferred Elementwise(const Instruction& instruction) {
  ASSIGN_OR_RETURN(const Instruction* value, CheckElementwiseOperands(instruction));
  const char letter = kKindLetters[static_cast<size_t>(KindOf(value->type()))];
  REQUIRE(absl::StrContains(Info(instruction.opcode).operand_types, letter),
          Name(instruction.opcode), " does not take ", Name(value->type()));
  ASSIGN_OR_RETURN(const ElementType type, ElementwiseType(instruction, value->type()));
  return Shape::Array(type, value->dims());
}

Inferred Bitcast(const Instruction& instruction) {
  ASSIGN_OR_RETURN(const Shape* result, DeclaredArray(instruction));
  REQUIRE(result->byte_size() == instruction.operand_shape(0).byte_size(), result->ToString(),
          " differs in bytes from ", Describe(*instruction.operands[0]));
  return *result;
}

Inferred BitcastConvert(const Instruction& instruction) {
  ASSIGN_OR_RETURN(const Shape* result, DeclaredArray(instruction));
  const ElementType from = instruction.operands[0]->type();
  const ElementType to = result->type;
  REQUIRE(IsComplex(from) == IsComplex(to) &&
              (from == ElementType::kPred) == (to == ElementType::kPred),
          "the bits of ", Name(from), " cannot be read as ", Name(to));
  Dims dims = instruction.operands[0]->dims();
  if (BitWidth(from) > BitWidth(to)) dims.push_back(BitWidth(from) / BitWidth(to));
  if (const int parts = BitWidth(to) / BitWidth(from); parts > 1) {
    REQUIRE(!dims.empty() && dims.back() == parts, "the last dimension of ",
            Describe(*instruction.operands[0]), " must have size ", parts);
    dims.pop_back();
  }
  return Shape::Array(to, dims);
}

Inferred Broadcast(const Instruction& instruction) {
  ASSIGN_OR_RETURN(const Shape* result, DeclaredArray(instruction));
  const Instruction& operand = *instruction.operands[0];
  const Dims& dimensions = instruction.dimensions();
  RETURN_IF_ERROR(CheckDimensions("dimensions", dimensions, *result));
  REQUIRE(Pick(result->dims, dimensions) == operand.dims(), "dimensions ", Spell(dimensions),
          " of ", result->ToString(), " must have the sizes of ", Describe(operand));
  return Shape::Array(operand.type(), result->dims);
}

Inferred Concatenate(const Instruction& instruction) {
  REQUIRE(instruction.dimensions().size() == 1, "concatenate takes one dimension");
  const int64_t dimension = instruction.dimensions()[0];
  const Instruction& first = *instruction.operands[0];
  Shape result = Shape::Array(first.type(), first.dims());
  int64_t total = 0;
  for (const Instruction* operand : instruction.operands) {
    RETURN_IF_ERROR(CheckDimension(dimension, operand->shape));
    result.dims[dimension] = operand->dims()[dimension];
    REQUIRE(operand->shape == result, Describe(first), " and ", Describe(*operand),
            " may differ only in dimension ", dimension);
    total += operand->dims()[dimension];
    REQUIRE(total <= kMaxArrayBytes, "the result is too large");
  }
  result.dims[dimension] = total;
  return result;
}

Inferred GetDimensionSize(const Instruction& instruction) {
  const Shape& operand = instruction.operand_shape(0);
  REQUIRE(instruction.dimensions().size() == 1, "get-dimension-size takes one dimension");
  const int64_t dimension = instruction.dimensions()[0];
  RETURN_IF_ERROR(CheckDimension(dimension, operand));
  REQUIRE(operand.dims[dimension] <= INT32_MAX, "the size does not fit s32");
  return Shape::Array(ElementType::kS32);
}

Inferred Iota(const Instruction& instruction) {
  ASSIGN_OR_RETURN(const Shape* result, DeclaredArray(instruction));
  RETURN_IF_ERROR(CheckDimension(instruction.index(), *result));
  return *result;
}

Inferred Map(const Instruction& instruction) {
  const Operands operands = instruction.operands;
  const Shape& first = operands[0]->shape;
  RETURN_IF_ERROR(CheckSameDims(operands));
  REQUIRE(instruction.dimensions().empty() || instruction.dimensions() == Sequence(first.rank()),
          "map must cover each dimension in order");
  const Computation& callee = *instruction.callees[0];
  const Shape& result = callee.root()->shape;
  REQUIRE(result.is_array() && result.rank() == 0, "'", callee.name(), "' must return a scalar");
  RETURN_IF_ERROR(CheckSignature(callee, WithDims(operands, {}), result));
  return Shape::Array(result.type, first.dims);
}

Inferred Pad(const Instruction& instruction) {
  const Instruction& operand = *instruction.operands[0];
  RETURN_IF_ERROR(CheckScalarOf(*instruction.operands[1], operand.type()));
  const auto& [low, high, interior] = instruction.attr<PadAttr>();
  Dims dims = operand.dims();
  REQUIRE(low.size() == dims.size() && high.size() == dims.size() && interior.size() == dims.size(),
          "the padding must have one entry for each dimension of ", Describe(operand));
  for (size_t d = 0; d < dims.size(); ++d) {
    const int64_t step = std::min(interior[d], kMaxArrayBytes) + 1;
    const std::optional<int64_t> extent = PaddedExtent(dims[d], step, low[d], high[d]);
    REQUIRE(extent, "the padding is out of range for dimension ", d, " of ", Describe(operand));
    dims[d] = *extent;
  }
  return Shape::Array(operand.type(), dims);
}

Inferred Reshape(const Instruction& instruction) {
  ASSIGN_OR_RETURN(const Shape* result, DeclaredArray(instruction));
  const Instruction& operand = *instruction.operands[0];
  REQUIRE(result->element_count() == operand.shape.element_count(), result->ToString(),
          " differs in element count from ", Describe(operand));
  return Shape::Array(operand.type(), result->dims);
}

Inferred Reverse(const Instruction& instruction) {
  const Shape& operand = instruction.operand_shape(0);
  RETURN_IF_ERROR(CheckDimensions("dimensions", instruction.dimensions(), operand));
  return Shape::Array(operand.type, operand.dims);
}

Inferred Slice(const Instruction& instruction) {
  const Instruction& operand = *instruction.operands[0];
  const auto& [starts, limits, strides] = instruction.attr<SliceAttr>();
  Dims dims = operand.dims();
  REQUIRE(
      starts.size() == dims.size() && limits.size() == dims.size() && strides.size() == dims.size(),
      "the slice must have one entry for each dimension of ", Describe(operand));
  for (size_t d = 0; d < dims.size(); ++d) {
    REQUIRE(starts[d] >= 0 && starts[d] <= limits[d] && limits[d] <= dims[d], "[", starts[d], ":",
            limits[d], "] is out of range for dimension ", d, " of ", Describe(operand));
    REQUIRE(strides[d] >= 1 && strides[d] <= kMaxArrayBytes, "stride ", strides[d],
            " is out of range");
    dims[d] = CeilDiv(limits[d] - starts[d], strides[d]);
  }
  return Shape::Array(operand.type(), dims);
}

Inferred Transpose(const Instruction& instruction) {
  const Instruction& operand = *instruction.operands[0];
  const Dims& permutation = instruction.dimensions();
  REQUIRE(IsPermutation(permutation, operand.shape.rank()), Spell(permutation),
          " must name each dimension of ", Describe(operand), " once");
  return Shape::Array(operand.type(), Pick(operand.dims(), permutation));
}

}  // namespace thunkrt::shape_rules
