#include "passes/patterns.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <vector>

namespace thunkrt {
namespace {

using enum Opcode;

bool IsCommutative(Opcode opcode) {
  return opcode == kAdd || opcode == kMultiply || opcode == kMaximum || opcode == kMinimum ||
         opcode == kAnd || opcode == kOr || opcode == kXor;
}

Literal Extreme(ElementType type, bool largest) {
  if (IsFloat(type)) {
    const FloatFormat format = FormatOf(type);
    if (format.is_exponent_only() && !largest) {
      return Literal::FromDouble(type, DecodeFloat(type, 0));
    }
    const double bound = format.has_infinity() ? std::numeric_limits<double>::infinity()
                                               : DecodeFloat(type, format.largest());
    return Literal::FromDouble(type, largest ? bound : -bound);
  }
  const uint64_t lowest = IsSigned(type) ? uint64_t{1} << (BitWidth(type) - 1) : 0;
  return Literal::FromInteger(type, static_cast<int64_t>(largest ? ~lowest : lowest));
}

}  // namespace

const Dims& ResultDims(const Instruction& instruction) {
  return instruction.shape.is_tuple() ? instruction.shape.elements[0].dims : instruction.dims();
}

const Literal* SplatValue(const Instruction& instruction) {
  const Instruction* source = &instruction;
  while (source->opcode == kBroadcast || source->opcode == kReshape) source = source->operands[0];
  return source->opcode == kConstant && source->shape.rank() == 0 ? &source->literal() : nullptr;
}

std::optional<Opcode> SimpleReducer(const Computation& reducer) {
  const Instruction& root = *reducer.root();
  if (IsCommutative(root.opcode) &&
      std::ranges::is_permutation(root.operands, reducer.parameters())) {
    return root.opcode;
  }
  return std::nullopt;
}

std::optional<Literal> IdentityOf(Opcode opcode, ElementType type) {
  switch (opcode) {
    case kMultiply:
      return Literal::FromInteger(type, 1);
    case kAnd:
      return Literal::FromInteger(type, -1);
    case kMaximum:
    case kMinimum:
      if (IsComplex(type)) return std::nullopt;
      return Extreme(type, opcode == kMinimum);
    default:
      if (IsFloat(type) && FormatOf(type).is_exponent_only()) return std::nullopt;
      return Literal::FromInteger(type, 0);
  }
}

bool Commutes(const Computation& reducer) {
  // Numbers each value by its operation and operands, once as written and once swapped.
  std::map<std::tuple<Opcode, ElementType, std::vector<int64_t>>, int64_t> numbers;
  const auto number_root = [&](int64_t swap) {
    std::vector<int64_t> number(reducer.size());
    for (const Instruction* instruction : reducer.instructions()) {
      std::vector<int64_t> key;
      key.reserve(instruction->operands.size() + 1);
      for (const Instruction* operand : instruction->operands) key.push_back(number[operand->id]);
      if (IsCommutative(instruction->opcode)) std::ranges::sort(key);
      if (instruction->opcode == kParameter) {
        key.push_back(instruction->index() ^ swap);
      } else if (!std::holds_alternative<std::monostate>(instruction->attributes)) {
        key.push_back(instruction->id);
      }
      number[instruction->id] =
          numbers.try_emplace({instruction->opcode, instruction->type(), key}, numbers.size())
              .first->second;
    }
    return number[reducer.root()->id];
  };
  return number_root(0) == number_root(1);
}

bool StartsFromIdentity(const Instruction& reduce) {
  const std::optional<Opcode> opcode = SimpleReducer(*reduce.callees[0]);
  const Literal* init = SplatValue(*reduce.operands.back());
  return opcode && init && IdentityOf(*opcode, init->shape().type) == *init;
}

std::optional<size_t> PositionInput(const Instruction& reduce) {
  for (size_t i = 0; i < reduce.shape.elements.size(); ++i) {
    const Instruction& input = *reduce.operands[i];
    if (input.opcode == kIota && reduce.dimensions() == Dims{input.index()} &&
        IsInteger(input.type()) && ByteWidth(input.type()) >= 4) {
      return i;
    }
  }
  return std::nullopt;
}

bool CanReorder(const Instruction& reduce) {
  const Computation& reducer = *reduce.callees[0];
  if (const std::optional<Opcode> opcode = SimpleReducer(reducer)) {
    return IdentityOf(*opcode, reduce.type()).has_value();
  }
  // An argmax or its like only picks among its inputs, so repeating the initial value is harmless.
  return PositionInput(reduce) &&
         std::ranges::all_of(reducer.instructions(),
                             [](const Instruction* instruction) {
                               const Opcode opcode = instruction->opcode;
                               return opcode == kParameter || opcode == kCompare ||
                                      opcode == kSelect || opcode == kMaximum ||
                                      opcode == kMinimum || opcode == kTuple ||
                                      instruction->type() == ElementType::kPred;
                             }) &&
         std::ranges::none_of(reducer.Results(), [](const Instruction* result) {
           return result->type() == ElementType::kPred;
         });
}

Dims WithoutUnitDims(absl::Span<const int64_t> dimensions, absl::Span<const int64_t> dims) {
  Dims kept;
  for (int64_t d : dimensions) {
    if (dims[d] != 1) kept.push_back(d);
  }
  return kept;
}

std::vector<const Instruction*> ReorderedReductions(const Computation& fusion) {
  std::vector<const Instruction*> found;
  for (const Instruction* member : fusion.instructions()) {
    if (member->opcode == kReduce && CanReorder(*member)) found.push_back(member);
  }
  return found;
}

int64_t Trips(const Instruction& instruction) {
  switch (instruction.opcode) {
    case kReduce:
      return Product(Pick(instruction.operand_shape(0).dims, instruction.dimensions()));
    case kReduceWindow: {
      int64_t size = 1;
      for (const WindowDim& dim : instruction.attr<Window>()) size *= dim.size;
      return size;
    }
    case kConvolution:
      return instruction.operand_shape(1).element_count() /
             instruction.dims()[instruction.attr<ConvolutionGeometry>().output_feature];
    default:
      return 1;
  }
}

int ElementCost(const Instruction& instruction) {
  if (!IsElementwise(instruction.opcode)) return 0;
  const bool is_double = RealType(instruction.type()) == ElementType::kF64;
  switch (instruction.opcode) {
    case kDivide:
    case kSqrt:
    case kRsqrt:
      return 4;
    case kRemainder:
      return IsFloat(instruction.type()) ? 300 : 4;
    case kExp:
    case kExpm1:
    case kLog:
    case kLog1p:
    case kLogistic:
    case kTanh:
      return is_double ? 30 : 10;
    case kAcos:
    case kAcosh:
    case kAsin:
    case kAsinh:
    case kAtan2:
    case kAtanh:
    case kCos:
    case kCosh:
    case kErf:
    case kErfc:
    case kPower:
    case kSin:
    case kSinh:
    case kTan:
      return is_double ? 60 : 30;
    case kBesselI1e:
    case kDigamma:
    case kErfInv:
    case kLgamma:
      return is_double ? 300 : 30;
    case kCbrt:
    case kPolygamma:
    case kZeta:
      return 300;
    default:
      return 1;
  }
}

}  // namespace thunkrt
