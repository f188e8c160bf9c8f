// Appends instructions to a computation, working out their shapes.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "hlo/module.h"

namespace thunkrt {

using Instructions = std::vector<Instruction*>;

// The channel of the collectives that passes add. It lies apart from those that programs use, so
// that their collectives never meet these.
inline constexpr int64_t kCompilerChannel = std::numeric_limits<int32_t>::max();

class Builder {
 public:
  explicit Builder(Computation* computation) : computation_(computation) {}

  Computation* computation() const { return computation_; }

  // New instructions take their name and location from `origin`.
  void set_origin(const Instruction* origin) { origin_ = origin; }

  // A builder for another computation, with the same origin.
  Builder For(Computation* other) const {
    Builder builder(other);
    builder.origin_ = origin_;
    return builder;
  }

  Instruction* Add(Opcode opcode, Shape shape, Instructions operands, Attributes attributes = {},
                   std::vector<Computation*> callees = {});
  Instruction* Clone(const Instruction& original, Instructions operands);

  Instruction* Parameter(const Shape& shape);  // Takes the next number.
  Instruction* Constant(Literal literal);
  Instruction* Splat(Literal scalar, Dims dims);
  Instruction* Iota(ElementType type, Dims dims, int64_t dimension);
  Instruction* Tuple(Instructions elements);
  Instruction* Element(Instruction* tuple, int64_t index);
  // The elements of a flat tuple, or an array itself.
  Instructions Elements(Instruction* value);

  // Of the shape of its last operand.
  Instruction* Elementwise(Opcode opcode, Instructions operands);
  // With `operand` on the left and `value` in every element on the right.
  Instruction* WithInteger(Opcode opcode, Instruction* operand, int64_t value);
  Instruction* Compare(Direction direction, Instruction* lhs, Instruction* rhs,
                       bool total_order = false);

  // These return `operand` if there is nothing to do.
  Instruction* Convert(Instruction* operand, ElementType type);
  Instruction* BitcastConvert(Instruction* operand, ElementType type);  // Of equal width.
  Instruction* Reshape(Instruction* operand, Dims dims);
  Instruction* Transpose(Instruction* operand, Dims permutation);
  Instruction* Broadcast(Instruction* operand, Dims dims, Dims dimensions);
  Instruction* Slice(Instruction* operand, int64_t dimension, int64_t start, int64_t limit);
  Instruction* Concatenate(Instructions operands, int64_t dimension);

  Instruction* Reduce(Instruction* operand, Instruction* init, Dims dimensions,
                      Computation* reducer);

 private:
  Computation* computation_;
  const Instruction* origin_ = nullptr;
};

// Builds a computation of scalars. `body` gets the parameters and returns the root.
Computation* BuildScalarComputation(
    Module& module, std::string name, const std::vector<ElementType>& parameters,
    const std::function<Instruction*(Builder&, const Instructions&)>& body);
Computation* BuildReducer(Module& module, Opcode opcode, ElementType type);

// Returns what stands for `original`, given what stands for its operands, or null to keep it.
using RewriteRule = std::function<Instruction*(Builder&, const Instruction& original,
                                               const Instructions& operands)>;

// Rebuilds `computation` in place, in one pass, and drops what is then dead.
void Rewrite(Computation& computation, const RewriteRule& rule);

// Rewrites all that the entry reaches, with no rule.
void RemoveDeadCode(const Module& module);

// The entry and the computations of its loops and branches, callees first: those that become
// thunks, as opposed to the insides of kernels.
std::vector<Computation*> ThunkComputations(const Module& module);

inline bool IsControlFlow(const Instruction& instruction) {
  return instruction.opcode == Opcode::kWhile || instruction.opcode == Opcode::kConditional;
}

// Whether it, or anything that it calls, involves other replicas or the world outside. Such
// instructions run even if nothing uses them, each time, and in list order.
bool HasEffects(const Instruction& instruction);

}  // namespace thunkrt
