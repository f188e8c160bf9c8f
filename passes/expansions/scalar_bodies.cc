#include "passes/expansions/scalar_bodies.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/row_major.h"

namespace thunkrt::expr {
namespace {

using enum Opcode;

// Scalars in all, counting each application of a reducer.
constexpr int64_t kMaxUnrolledSize = 4096;

bool KeepsElements(const Instruction& instruction) {
  return IsElementwise(instruction.opcode) ||
         (instruction.opcode == kBitcastConvert &&
          instruction.dims() == instruction.operand_shape(0).dims);
}

int64_t ElementCount(const Shape& shape) {
  int64_t count = 0;
  for (const Shape& leaf : shape.Leaves()) count += leaf.element_count();
  return count;
}

// Above kMaxUnrolledSize if it cannot be unrolled.
int64_t UnrolledSize(const Computation& computation) {
  constexpr std::array kUnrollable = {
      kBroadcast, kConcatenate, kConditional, kConstant, kGetTupleElement, kIota,      kMap,
      kParameter, kReduce,      kReshape,     kReverse,  kSlice,           kTranspose, kTuple};
  constexpr int64_t kTooLarge = kMaxUnrolledSize + 1;
  int64_t size = 0;
  for (const Instruction* instruction : computation.instructions()) {
    const Opcode opcode = instruction->opcode;
    if (!KeepsElements(*instruction) && std::ranges::count(kUnrollable, opcode) == 0) {
      return kTooLarge;
    }
    size += ElementCount(instruction->shape);
    for (const Computation* callee : instruction->callees) {
      size += UnrolledSize(*callee) * instruction->operand_shape(0).element_count();
    }
    if (size > kMaxUnrolledSize) return kTooLarge;
  }
  return size;
}

// Evaluates computations one element at a time. Each element becomes an instruction of the shape
// `dims`, so that one evaluation serves all the elements of a map.
class Unroller {
 public:
  // Of an array in row-major order, or of a tuple's arrays in turn.
  using Elements = Instructions;

  Unroller(Builder& builder, Dims dims) : builder_(builder), dims_(std::move(dims)) {}

  Elements Call(const Computation& computation, absl::Span<const Elements> arguments) {
    std::vector<Elements> values(computation.size());
    for (const Instruction* instruction : computation.instructions()) {
      std::vector<Elements> operands;
      operands.reserve(instruction->operands.size());
      for (const Instruction* operand : instruction->operands) {
        operands.push_back(values[operand->id]);
      }
      values[instruction->id] = instruction->opcode == kParameter
                                    ? arguments[instruction->index()]
                                    : Evaluate(*instruction, operands);
    }
    return values[computation.root()->id];
  }

 private:
  Elements Evaluate(const Instruction& instruction, const std::vector<Elements>& operands) {
    Elements elements;
    switch (instruction.opcode) {
      case kConditional:
        return Conditional(instruction, operands);
      case kGetTupleElement: {
        auto first = operands[0].begin();
        for (int64_t i = 0; i < instruction.index(); ++i) {
          first += ElementCount(instruction.operand_shape(0).elements[i]);
        }
        return {first, first + instruction.shape.element_count()};
      }
      case kReduce:
        return Reduce(instruction, operands);
      case kReshape:
      case kTuple:
        for (const Elements& each : operands) {
          elements.insert(elements.end(), each.begin(), each.end());
        }
        return elements;
      default:
        for (int64_t i = 0; i < instruction.shape.element_count(); ++i) {
          elements.push_back(ElementAt(instruction, operands, i));
        }
        return elements;
    }
  }

  Instruction* ElementAt(const Instruction& instruction, const std::vector<Elements>& operands,
                         int64_t position) {
    const ElementType type = instruction.type();
    Dims index = IndexAt(position, instruction.dims());
    size_t source = 0;
    switch (instruction.opcode) {
      case kConstant:
        return builder_.Splat(
            {Shape::Array(type),
             instruction.literal().bytes().substr(position * ByteWidth(type), ByteWidth(type))},
            dims_);
      case kIota:
        return builder_.Splat(Literal::FromInteger(type, index[instruction.index()]), dims_);
      case kBroadcast:
        index = Pick(index, instruction.dimensions());
        break;
      case kTranspose:
        index = Pick(index, InversePermutation(instruction.dimensions()));
        break;
      case kReverse:
        for (int64_t d : instruction.dimensions()) index[d] = instruction.dims()[d] - 1 - index[d];
        break;
      case kSlice:
        for (size_t d = 0; d < index.size(); ++d) {
          const auto& slice = instruction.attr<SliceAttr>();
          index[d] = slice.starts[d] + index[d] * slice.strides[d];
        }
        break;
      case kConcatenate:
        for (const int64_t d = instruction.dimensions()[0];
             index[d] >= instruction.operand_shape(source).dims[d]; ++source) {
          index[d] -= instruction.operand_shape(source).dims[d];
        }
        break;
      default:
        return Elementwise(instruction, operands, position);
    }
    return operands[source][PositionOf(index, instruction.operand_shape(source).dims)];
  }

  Instruction* Elementwise(const Instruction& instruction, const std::vector<Elements>& operands,
                           int64_t position) {
    Instructions scalars;
    for (const Elements& each : operands) scalars.push_back(each[each.size() == 1 ? 0 : position]);
    if (instruction.opcode == kMap) return CallOnScalars(*instruction.callees[0], scalars)[0];
    return builder_.Add(instruction.opcode, Shape::Array(instruction.type(), dims_), scalars,
                        instruction.attributes);
  }

  Elements CallOnScalars(const Computation& computation, const Instructions& scalars) {
    std::vector<Elements> arguments;
    for (Instruction* scalar : scalars) {
      const ElementType type = computation.parameters()[arguments.size()]->type();
      arguments.push_back({builder_.Convert(scalar, type)});
    }
    return Call(computation, arguments);
  }

  Elements Reduce(const Instruction& reduce, const std::vector<Elements>& operands) {
    const size_t count = operands.size() / 2;
    const Dims& dims = reduce.operand_shape(0).dims;
    const Dims kept = OtherDims(std::ssize(dims), reduce.dimensions());
    const int64_t results = Product(Pick(dims, kept));
    Elements folded;
    for (size_t i = 0; i < count; ++i) folded.insert(folded.end(), results, operands[count + i][0]);
    for (int64_t position = 0; position < Product(dims); ++position) {
      const int64_t result = PositionOf(Pick(IndexAt(position, dims), kept), Pick(dims, kept));
      Instructions scalars;
      for (size_t i = 0; i < count; ++i) scalars.push_back(folded[i * results + result]);
      for (size_t i = 0; i < count; ++i) scalars.push_back(operands[i][position]);
      scalars = CallOnScalars(*reduce.callees[0], scalars);
      for (size_t i = 0; i < count; ++i) folded[i * results + result] = scalars[i];
    }
    return folded;
  }

  // No operation here can trap, so all branches may run.
  Elements Conditional(const Instruction& conditional, absl::Span<const Elements> operands) {
    Instruction* selector = operands[0][0];
    Elements chosen;
    for (int64_t i = std::ssize(conditional.callees) - 1; i >= 0; --i) {
      const size_t count = conditional.callees[i]->parameters().size();
      Elements results = Call(*conditional.callees[i], operands.last(count));
      operands.remove_suffix(count);
      Instruction* is_taken =
          selector->type() == ElementType::kPred
              ? selector
              : builder_.Compare(Direction::kEq, selector,
                                 builder_.Splat(Literal::FromInteger(selector->type(), i), dims_));
      for (size_t k = 0; k < chosen.size(); ++k) {
        results[k] = builder_.Elementwise(kSelect, {is_taken, results[k], chosen[k]});
      }
      chosen = std::move(results);
    }
    return chosen;
  }

  Builder& builder_;
  const Dims dims_;
};

bool IsScalarOperation(const Instruction* instruction) {
  const Opcode opcode = instruction->opcode;
  return opcode == kTuple ||
         (instruction->shape.is_array() && instruction->shape.rank() == 0 &&
          (KeepsElements(*instruction) || opcode == kParameter || opcode == kConstant));
}

}  // namespace

void ReduceToScalars(Computation& computation) {
  if (std::ranges::all_of(computation.instructions(), IsScalarOperation) ||
      UnrolledSize(computation) > kMaxUnrolledSize) {
    return;
  }
  Computation unrolled(computation.name());
  Builder builder(&unrolled);
  builder.set_origin(computation.root());
  std::vector<Instructions> arguments;
  for (const Instruction* parameter : computation.parameters()) {
    arguments.push_back({builder.Parameter(parameter->shape)});
  }
  const Instructions results = Unroller(builder, {}).Call(computation, arguments);
  unrolled.set_root(results.size() == 1 ? results[0] : builder.Tuple(results));
  computation = std::move(unrolled);
}

Array Map(Computation* body, const Arrays& operands) {
  Tracer& tracer = operands[0].tracer();
  const Dims dims = operands[0].dims();
  if (UnrolledSize(*body) <= kMaxUnrolledSize) {
    std::vector<Instructions> arguments;
    for (const Array& operand : operands) arguments.push_back({tracer.Use(operand)});
    return tracer.Wrap(Unroller(tracer.builder(), dims).Call(*body, arguments)[0]);
  }
  const int64_t count = Product(dims);
  Arrays flat;
  for (const Array& operand : operands) flat.push_back(Reshape(operand, {count}));
  const Shape& scalar = body->root()->shape;
  const auto step = [&](Array i, const Arrays& done) {
    Arrays arguments;
    for (const Array& each : flat) arguments.push_back(Reshape(DynamicSlice(each, {i}, {1}), {}));
    const Array result = tracer.Emit(kCall, scalar, arguments, {}, {body});
    return Arrays{DynamicUpdate(done[0], Reshape(result, {1}), {i})};
  };
  return Reshape(tracer.For(count, {tracer.Full(scalar.type, {count}, 0)}, step)[0], dims);
}

}  // namespace thunkrt::expr
