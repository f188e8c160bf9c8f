#include "passes/builder.h"

#include <algorithm>
#include <utility>

namespace thunkrt {
namespace {

using enum Opcode;

void KeepLive(Computation& computation) {
  std::vector<bool> live(computation.size());
  live[computation.root()->id] = true;
  Instructions kept;
  for (int id = computation.size() - 1; id >= 0; --id) {
    Instruction* instruction = computation.instructions()[id];
    if (!live[id] && instruction->opcode != kParameter && !HasEffects(*instruction)) continue;
    kept.push_back(instruction);
    for (const Instruction* operand : instruction->operands) live[operand->id] = true;
  }
  std::ranges::reverse(kept);
  computation.Reorder(kept);
}

void CollectThunkComputations(Computation* computation, std::vector<Computation*>& found) {
  for (const Instruction* instruction : computation->instructions()) {
    if (!IsControlFlow(*instruction)) continue;
    for (Computation* callee : instruction->callees) CollectThunkComputations(callee, found);
  }
  found.push_back(computation);
}

}  // namespace

Instruction* Builder::Add(Opcode opcode, Shape shape, Instructions operands, Attributes attributes,
                          std::vector<Computation*> callees) {
  shape.minor_to_major.clear();
  return computation_->Add({.opcode = opcode,
                            .shape = std::move(shape),
                            .operands = std::move(operands),
                            .attributes = std::move(attributes),
                            .callees = std::move(callees),
                            .name = origin_ ? origin_->name : std::string(Name(opcode)),
                            .location = origin_ ? origin_->location : Location{},
                            .annotations = origin_ ? origin_->annotations : nullptr});
}

Instruction* Builder::Clone(const Instruction& original, Instructions operands) {
  return Add(original.opcode, original.shape, std::move(operands), original.attributes,
             original.callees);
}

Instruction* Builder::Parameter(const Shape& shape) {
  return Add(kParameter, shape, {}, IndexAttr{std::ssize(computation_->parameters())});
}

Instruction* Builder::Constant(Literal literal) {
  Shape shape = literal.shape();
  return Add(kConstant, std::move(shape), {}, std::move(literal));
}

Instruction* Builder::Splat(Literal scalar, Dims dims) {
  return Broadcast(Constant(std::move(scalar)), std::move(dims), {});
}

Instruction* Builder::Iota(ElementType type, Dims dims, int64_t dimension) {
  return Add(kIota, Shape::Array(type, std::move(dims)), {}, IndexAttr{dimension});
}

Instruction* Builder::Tuple(Instructions elements) {
  std::vector<Shape> shapes;
  for (const Instruction* element : elements) shapes.push_back(element->shape);
  return Add(kTuple, Shape::Tuple(std::move(shapes)), std::move(elements));
}

Instruction* Builder::Element(Instruction* tuple, int64_t index) {
  if (tuple->opcode == kTuple) return tuple->operands[index];
  return Add(kGetTupleElement, tuple->shape.elements[index], {tuple}, IndexAttr{index});
}

Instructions Builder::Elements(Instruction* value) {
  if (!value->shape.is_tuple()) return {value};
  Instructions elements;
  for (int64_t i = 0; i < std::ssize(value->shape.elements); ++i) {
    elements.push_back(Element(value, i));
  }
  return elements;
}

Instruction* Builder::Elementwise(Opcode opcode, Instructions operands) {
  Shape shape = operands.back()->shape;
  return Add(opcode, std::move(shape), std::move(operands));
}

Instruction* Builder::WithInteger(Opcode opcode, Instruction* operand, int64_t value) {
  return Elementwise(
      opcode, {operand, Splat(Literal::FromInteger(operand->type(), value), operand->dims())});
}

Instruction* Builder::Compare(Direction direction, Instruction* lhs, Instruction* rhs,
                              bool total_order) {
  return Add(kCompare, Shape::Array(ElementType::kPred, lhs->dims()), {lhs, rhs},
             CompareAttr{direction, total_order});
}

Instruction* Builder::Convert(Instruction* operand, ElementType type) {
  if (operand->type() == type) return operand;
  return Add(kConvert, Shape::Array(type, operand->dims()), {operand});
}

Instruction* Builder::BitcastConvert(Instruction* operand, ElementType type) {
  if (operand->type() == type) return operand;
  return Add(kBitcastConvert, Shape::Array(type, operand->dims()), {operand});
}

Instruction* Builder::Reshape(Instruction* operand, Dims dims) {
  if (operand->opcode == kReshape) operand = operand->operands[0];
  if (operand->dims() == dims) return operand;
  return Add(kReshape, Shape::Array(operand->type(), std::move(dims)), {operand});
}

Instruction* Builder::Transpose(Instruction* operand, Dims permutation) {
  if (std::ranges::is_sorted(permutation)) return operand;
  Shape shape = Shape::Array(operand->type(), Pick(operand->dims(), permutation));
  return Add(kTranspose, std::move(shape), {operand}, DimensionsAttr{std::move(permutation)});
}

Instruction* Builder::Broadcast(Instruction* operand, Dims dims, Dims dimensions) {
  if (operand->dims() == dims && std::ranges::is_sorted(dimensions)) return operand;
  return Add(kBroadcast, Shape::Array(operand->type(), std::move(dims)), {operand},
             DimensionsAttr{std::move(dimensions)});
}

Instruction* Builder::Slice(Instruction* operand, int64_t dimension, int64_t start, int64_t limit) {
  Shape shape = operand->shape;
  if (shape.dims[dimension] == limit - start) return operand;
  SliceAttr slice{Dims(shape.rank(), 0), shape.dims, Dims(shape.rank(), 1)};
  slice.starts[dimension] = start;
  slice.limits[dimension] = limit;
  shape.dims[dimension] = limit - start;
  return Add(kSlice, std::move(shape), {operand}, std::move(slice));
}

Instruction* Builder::Concatenate(Instructions operands, int64_t dimension) {
  if (operands.size() == 1) return operands[0];
  Shape shape = operands[0]->shape;
  shape.dims[dimension] = 0;
  for (const Instruction* operand : operands) shape.dims[dimension] += operand->dims()[dimension];
  return Add(kConcatenate, std::move(shape), std::move(operands), DimensionsAttr{{dimension}});
}

Instruction* Builder::Reduce(Instruction* operand, Instruction* init, Dims dimensions,
                             Computation* reducer) {
  Dims dims = Pick(operand->dims(), OtherDims(operand->shape.rank(), dimensions));
  return Add(kReduce, Shape::Array(init->type(), std::move(dims)), {operand, init},
             DimensionsAttr{std::move(dimensions)}, {reducer});
}

Computation* BuildScalarComputation(
    Module& module, std::string name, const std::vector<ElementType>& parameters,
    const std::function<Instruction*(Builder&, const Instructions&)>& body) {
  Computation* computation = module.AddComputation(std::move(name));
  Builder builder(computation);
  for (ElementType type : parameters) builder.Parameter(Shape::Array(type));
  computation->set_root(body(builder, computation->parameters()));
  return computation;
}

Computation* BuildReducer(Module& module, Opcode opcode, ElementType type) {
  return BuildScalarComputation(module, std::string(Name(opcode)), {type, type},
                                [&](Builder& builder, const Instructions& pair) {
                                  return builder.Elementwise(opcode, pair);
                                });
}

// An instruction that keeps its operands is not copied, so a pass with nothing to do allocates
// nothing. That keeps a long program's instructions together in memory.
void Rewrite(Computation& computation, const RewriteRule& rule) {
  const Instructions originals = computation.instructions();
  Builder builder(&computation);
  Instructions replacement(originals.size());
  Instructions order;
  Instructions operands;
  for (Instruction* original : originals) {
    operands.clear();
    for (const Instruction* operand : original->operands) {
      operands.push_back(replacement[operand->id]);
    }
    const int first_new = computation.size();
    builder.set_origin(original);
    Instruction* made = original->opcode == kGetTupleElement && operands[0]->opcode == kTuple
                            ? builder.Element(operands[0], original->index())
                            : rule(builder, *original, operands);
    if (!made) {
      made = operands == original->operands ? original : builder.Clone(*original, operands);
    }
    order.insert(order.end(), computation.instructions().begin() + first_new,
                 computation.instructions().end());
    if (made == original) order.push_back(original);
    replacement[original->id] = made;
  }
  computation.set_root(replacement[computation.root()->id]);
  computation.Reorder(order);
  KeepLive(computation);
}

void RemoveDeadCode(const Module& module) {
  for (Computation* computation : ReachableComputations(module.entry)) {
    Rewrite(*computation,
            [](Builder&, const Instruction&, const Instructions&) { return nullptr; });
  }
}

std::vector<Computation*> ThunkComputations(const Module& module) {
  std::vector<Computation*> found;
  CollectThunkComputations(module.entry, found);
  return found;
}

bool HasEffects(const Instruction& instruction) {
  if (instruction.opcode == kCustomCall) return instruction.attr<CustomCallAttr>().has_side_effect;
  if (!IsControlFlow(instruction)) return Communicates(instruction.opcode);
  return std::ranges::any_of(instruction.callees, [](const Computation* callee) {
    return std::ranges::any_of(callee->instructions(),
                               [](const Instruction* inner) { return HasEffects(*inner); });
  });
}

}  // namespace thunkrt
