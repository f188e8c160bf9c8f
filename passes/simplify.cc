#include "passes/simplify.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "passes/builder.h"
#include "passes/patterns.h"

namespace thunkrt {
namespace {

using enum Opcode;

Dims NonUnitDims(const Dims& dims) { return WithoutUnitDims(Sequence(std::ssize(dims)), dims); }

// If the two differ in unit dimensions alone: for each other dimension of `from`, its place in
// `to`.
std::optional<Dims> MatchIgnoringUnitDims(const Dims& from, const Dims& to) {
  const Dims sources = NonUnitDims(from);
  const Dims targets = NonUnitDims(to);
  if (Pick(from, sources) != Pick(to, targets)) return std::nullopt;
  Dims places(from.size(), -1);
  for (size_t i = 0; i < sources.size(); ++i) places[sources[i]] = targets[i];
  return places;
}

bool IsScalarBroadcast(const Instruction* instruction) {
  return instruction->opcode == kBroadcast && instruction->operand_shape(0).rank() == 0;
}

// Broadcasts come out in one form: of an operand that has no unit dimension and is no broadcast.
// `dimensions` is ignored where the operand's dimension is 1.
Instruction* CanonicalBroadcast(Builder& builder, Instruction* operand, const Dims& dims,
                                const Dims& dimensions) {
  const Dims kept = NonUnitDims(operand->dims());
  const Dims targets = Pick(dimensions, kept);
  if (operand->shape.element_count() == Product(dims) && std::ranges::is_sorted(targets) &&
      operand->opcode != kBroadcast && operand->opcode != kIota && operand->shape.rank() > 0) {
    return builder.Reshape(operand, dims);
  }
  if (operand->opcode == kBroadcast) {
    return CanonicalBroadcast(builder, operand->operands[0], dims,
                              Pick(dimensions, operand->dimensions()));
  }
  if (operand->opcode == kIota && operand->dims()[operand->index()] != 1) {
    return builder.Iota(operand->type(), dims, dimensions[operand->index()]);
  }
  return builder.Broadcast(builder.Reshape(operand, Pick(operand->dims(), kept)), dims, targets);
}

Instruction* SimplifyReshape(Builder& builder, Instruction* operand, const Dims& dims) {
  if (IsScalarBroadcast(operand)) return builder.Broadcast(operand->operands[0], dims, {});
  if (operand->opcode == kBroadcast || operand->opcode == kIota) {
    if (const std::optional<Dims> places = MatchIgnoringUnitDims(operand->dims(), dims)) {
      return CanonicalBroadcast(builder, operand, dims, *places);
    }
  }
  return builder.Reshape(operand, dims);
}

Instruction* SimplifyTranspose(Builder& builder, Instruction* operand, Dims permutation) {
  if (operand->opcode == kTranspose) {
    permutation = Pick(operand->dimensions(), permutation);
    operand = operand->operands[0];
  }
  const Dims dims = Pick(operand->dims(), permutation);
  if (std::ranges::is_sorted(WithoutUnitDims(permutation, operand->dims()))) {
    return SimplifyReshape(builder, operand, dims);
  }
  if (operand->opcode == kIota ||
      (operand->opcode == kBroadcast && operand->operand_shape(0).rank() <= 1)) {
    return CanonicalBroadcast(builder, operand, dims, InversePermutation(permutation));
  }
  return builder.Transpose(operand, permutation);
}

// For each concatenation: where its pieces start, and last where they end.
using PieceOffsets = absl::flat_hash_map<const Instruction*, Dims>;

Instruction* SimplifySlice(Builder& builder, const Instruction& slice, Instruction* operand,
                           PieceOffsets& known_offsets) {
  if (IsScalarBroadcast(operand)) return builder.Broadcast(operand->operands[0], slice.dims(), {});
  SliceAttr attr = slice.attr<SliceAttr>();
  if (operand->opcode == kConcatenate) {
    const int64_t d = operand->dimensions()[0];
    Dims& offsets = known_offsets.try_emplace(operand, 1, 0).first->second;
    while (offsets.size() <= operand->operands.size()) {
      offsets.push_back(offsets.back() + operand->operand_shape(offsets.size() - 1).dims[d]);
    }
    const int64_t piece = std::ranges::upper_bound(offsets, attr.starts[d]) - offsets.begin() - 1;
    if (attr.limits[d] <= offsets[piece + 1]) {
      attr.starts[d] -= offsets[piece];
      attr.limits[d] -= offsets[piece];
      operand = operand->operands[piece];
    }
  }
  return operand->shape == slice.shape ? operand
                                       : builder.Add(kSlice, slice.shape, {operand}, attr);
}

Instruction* SimplifyConstant(Builder& builder, const Instruction& constant) {
  const absl::string_view bytes = constant.literal().bytes();
  const size_t width = ByteWidth(constant.type());
  if (constant.shape.rank() == 0 || bytes.empty() ||
      bytes.substr(width) != bytes.substr(0, bytes.size() - width)) {
    return nullptr;
  }
  return builder.Splat({Shape::Array(constant.type()), std::string(bytes.substr(0, width))},
                       constant.dims());
}

// For a binary operation with a constant on the right.
Instruction* SimplifyWithConstant(Builder& builder, Opcode opcode, Instruction* lhs,
                                  const Literal& constant) {
  const ElementType type = lhs->type();
  if (IsComplex(type)) return nullptr;
  const double value = constant.AsDouble();
  switch (opcode) {
    case kAdd:  // Adding 0 to a float turns -0 into 0.
      return value == 0 && !IsFloat(type) ? lhs : nullptr;
    case kMultiply:
    case kMaximum:
    case kMinimum:
    case kAnd:
    case kOr:
      return IdentityOf(opcode, type) == constant ? lhs : nullptr;
    case kPower:
      return value == 2 ? builder.Elementwise(kMultiply, {lhs, lhs}) : nullptr;
    case kDivide: {
      if (value == 1) return lhs;
      int exponent = 0;
      if (!IsFloat(type) || std::frexp(value, &exponent) != 0.5) return nullptr;
      const Literal reciprocal = Literal::FromDouble(type, 1 / value);
      if (reciprocal.AsDouble() * value != 1) return nullptr;
      return builder.Elementwise(kMultiply, {lhs, builder.Splat(reciprocal, lhs->dims())});
    }
    default:
      return nullptr;
  }
}

// f(broadcast(a), broadcast(b)) is broadcast(f(a, b)), which computes less.
Instruction* SinkBroadcasts(Builder& builder, const Instruction& instruction,
                            const Instructions& operands) {
  Dims dimensions;
  for (const Instruction* operand : operands) {
    if (operand->opcode != kBroadcast) return nullptr;
    if (IsScalarBroadcast(operand)) continue;
    if (!dimensions.empty() && dimensions != operand->dimensions()) return nullptr;
    dimensions = operand->dimensions();
  }
  const Dims dims = Pick(instruction.dims(), dimensions);
  Instructions narrow;
  for (const Instruction* operand : operands) {
    narrow.push_back(IsScalarBroadcast(operand) ? builder.Broadcast(operand->operands[0], dims, {})
                                                : operand->operands[0]);
  }
  return builder.Broadcast(builder.Add(instruction.opcode, Shape::Array(instruction.type(), dims),
                                       narrow, instruction.attributes),
                           instruction.dims(), dimensions);
}

Instruction* SimplifyElementwise(Builder& builder, const Instruction& instruction,
                                 const Instructions& operands) {
  if (instruction.opcode == kConvert && operands[0]->type() == instruction.type()) {
    return operands[0];
  }
  if (const Literal* constant = operands.size() == 2 ? SplatValue(*operands[1]) : nullptr) {
    if (Instruction* simpler =
            SimplifyWithConstant(builder, instruction.opcode, operands[0], *constant)) {
      return simpler;
    }
  }
  return SinkBroadcasts(builder, instruction, operands);
}

Instruction* SimplifyInstruction(Builder& builder, const Instruction& instruction,
                                 const Instructions& operands, PieceOffsets& offsets) {
  if (instruction.shape.is_array() && instruction.shape.element_count() == 0) return nullptr;
  switch (instruction.opcode) {
    case kBroadcast:
      return CanonicalBroadcast(builder, operands[0], instruction.dims(), instruction.dimensions());
    case kReshape:
      return SimplifyReshape(builder, operands[0], instruction.dims());
    case kTranspose:
      return SimplifyTranspose(builder, operands[0], instruction.dimensions());
    case kSlice:
      return SimplifySlice(builder, instruction, operands[0], offsets);
    case kConstant:
      return SimplifyConstant(builder, instruction);
    case kConcatenate:
      return builder.Concatenate(operands, instruction.dimensions()[0]);
    case kDynamicSlice:
      return operands[0]->shape == instruction.shape ? operands[0] : nullptr;
    case kDynamicUpdateSlice:
      return operands[1]->shape == instruction.shape ? operands[1] : nullptr;
    case kReduce:
      if (instruction.shape.is_array() && StartsFromIdentity(instruction) &&
          instruction.type() == operands[0]->type() &&
          instruction.shape.element_count() == operands[0]->shape.element_count()) {
        return SimplifyReshape(builder, operands[0], instruction.dims());
      }
      return nullptr;
    default:
      return IsElementwise(instruction.opcode) ? SimplifyElementwise(builder, instruction, operands)
                                               : nullptr;
  }
}

struct SameValue {
  size_t operator()(const Instruction* a) const {
    // The attributes that often are all that tells many instructions apart.
    size_t detail = 0;
    if (const auto* literal = std::get_if<Literal>(&a->attributes)) {
      detail = absl::HashOf(literal->bytes());
    } else if (const auto* slice = std::get_if<SliceAttr>(&a->attributes)) {
      detail = absl::HashOf(slice->starts);
    } else if (const auto* index = std::get_if<IndexAttr>(&a->attributes)) {
      detail = index->index;
    }
    return absl::HashOf(a->opcode, a->type(), a->dims(), a->operands, detail);
  }
  bool operator()(const Instruction* a, const Instruction* b) const {
    return a->opcode == b->opcode && a->operands == b->operands && a->shape == b->shape &&
           a->attributes == b->attributes && a->callees == b->callees;
  }
};

// These passes never ask what an operand was before, so an instruction can take its new operands in
// place. Copies of all that follows a change would scatter a long program over the heap.
Instruction& WithOperands(Computation& computation, const Instruction& original,
                          const Instructions& operands) {
  Instruction& instruction = *computation.instructions()[original.id];
  instruction.operands = operands;
  return instruction;
}

void EliminateCommonSubexpressions(Computation& computation) {
  absl::flat_hash_set<Instruction*, SameValue, SameValue> seen;
  Rewrite(computation, [&](Builder&, const Instruction& original, const Instructions& operands) {
    Instruction& value = WithOperands(computation, original, operands);
    return IsControlFlow(value) || HasEffects(value) ? &value : *seen.insert(&value).first;
  });
}

}  // namespace

void Simplify(Module& module) {
  for (Computation* computation : ThunkComputations(module)) {
    PieceOffsets offsets;
    Rewrite(*computation,
            [&](Builder& builder, const Instruction& instruction, const Instructions& operands) {
              return SimplifyInstruction(builder, WithOperands(*computation, instruction, operands),
                                         operands, offsets);
            });
    EliminateCommonSubexpressions(*computation);
  }
}

}  // namespace thunkrt
