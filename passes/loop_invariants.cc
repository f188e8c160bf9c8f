#include "passes/loop_invariants.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "passes/builder.h"
#include "passes/uniformity.h"

namespace thunkrt {
namespace {

using enum Opcode;

// What is hoisted takes memory for as long as the loop runs, and should stay in the cache.
constexpr int64_t kMaxHoistedBytes = 256 << 10;
constexpr int64_t kVaries = -1;

// By id in the body: kVaries, or else the elements of the largest array that the value comes from.
std::vector<int64_t> FindInvariants(const Instruction& loop) {
  const Computation& body = *loop.callees[1];
  std::vector<int64_t> sources(body.size(), kVaries);
  for (const Instruction* value : body.instructions()) {
    const Opcode opcode = value->opcode;
    if (!value->shape.is_array() || HasEffects(*value) || opcode == kReplicaId ||
        opcode == kPartitionId ||
        (opcode == kParameter && !IsLoopInvariant(loop, value->index()))) {
      continue;
    }
    int64_t largest =
        opcode == kParameter || opcode == kConstant ? value->shape.element_count() : 0;
    for (const Instruction* operand : value->operands) {
      const int64_t own = sources[operand->id];
      largest = own == kVaries || largest == kVaries ? kVaries : std::max(largest, own);
    }
    sources[value->id] = largest;
  }
  return sources;
}

// A long sum for each of a few results fills vectors better as it is.
bool IsBetterTransposed(const Instruction& matrix, const Dims& contracting) {
  if (matrix.shape.rank() != 2 || contracting != Dims{1}) return false;
  const int64_t results = matrix.dims()[0];
  const int64_t depth = matrix.dims()[1];
  return results > 1 && depth > 1 && (depth <= 4 * results || results >= 32) &&
         matrix.shape.byte_size() <= kMaxHoistedBytes;
}

void TransposeInvariantMatrices(const Instruction& loop) {
  const std::vector<int64_t> sources = FindInvariants(loop);
  Rewrite(*loop.callees[1],
          [&](Builder& builder, const Instruction& dot, Instructions operands) -> Instruction* {
            if (dot.opcode != kDot) return nullptr;
            DotAttr attr = dot.attr<DotAttr>();
            // Lanes go along the right operand, unless that is a vector.
            const int side = dot.operand_shape(1).element_count() ==
                                     Product(Pick(dot.operands[1]->dims(), attr.rhs_contracting))
                                 ? 0
                                 : 1;
            const Instruction& matrix = *dot.operands[side];
            Dims& contracting = side == 0 ? attr.lhs_contracting : attr.rhs_contracting;
            if (!attr.lhs_batch.empty() || sources[matrix.id] < matrix.shape.element_count() ||
                !IsBetterTransposed(matrix, contracting)) {
              return nullptr;
            }
            operands[side] = builder.Transpose(operands[side], {1, 0});
            contracting = {0};
            return builder.Add(kDot, dot.shape, std::move(operands), std::move(attr));
          });
}

// Kernels do the others as they read, for next to nothing.
bool IsWorthStoring(const Instruction& value, int64_t source_elements) {
  constexpr std::array kFree = {kParameter, kConstant, kBroadcast,      kReshape,
                                kSlice,     kConvert,  kBitcastConvert, kDynamicSlice};
  return std::ranges::count(kFree, value.opcode) == 0 && source_elements > 1 &&
         value.shape.element_count() <= source_elements &&
         value.shape.byte_size() <= kMaxHoistedBytes;
}

// Returns the loop with further operands, or null if it needs none.
Instruction* Hoist(Builder& builder, const Instruction& loop, Instructions operands) {
  TransposeInvariantMatrices(loop);
  Computation& body = *loop.callees[1];
  const std::vector<int64_t> sources = FindInvariants(loop);
  // Where each value is computed, and which are handed in from outside.
  std::vector<bool> inside(body.size());
  std::vector<bool> outside(body.size());
  std::vector<bool> stored(body.size());
  for (int id = body.size() - 1; id >= 0; --id) {
    const Instruction& value = *body.instructions()[id];
    stored[id] = inside[id] && IsWorthStoring(value, sources[id]);
    inside[id] = sources[id] == kVaries || (inside[id] && !stored[id]);
    outside[id] = outside[id] || stored[id];
    for (const Instruction* operand : value.operands) {
      if (inside[id]) inside[operand->id] = true;
      if (outside[id]) outside[operand->id] = true;
    }
  }
  if (std::ranges::count(stored, true) == 0) return nullptr;

  Instructions copies(body.size());
  const size_t first_new = operands.size();
  Rewrite(body, [&](Builder& inner, const Instruction& value, Instructions inputs) -> Instruction* {
    if (!outside[value.id]) return nullptr;
    if (value.opcode == kParameter) {
      copies[value.id] = operands[value.index()];
      return nullptr;
    }
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = copies[value.operands[i]->id];
    builder.set_origin(&value);
    copies[value.id] = builder.Clone(value, std::move(inputs));
    if (!stored[value.id]) return nullptr;
    const IndexAttr number{std::ssize(operands)};
    operands.push_back(copies[value.id]);
    inner.For(loop.callees[0]).Parameter(value.shape);
    return inner.Add(kParameter, value.shape, {}, number);
  });
  Instructions state = body.root()->operands;
  for (size_t i = first_new; i < operands.size(); ++i) state.push_back(body.parameters()[i]);
  builder.set_origin(&loop);
  body.set_root(builder.For(&body).Tuple(std::move(state)));
  Rewrite(body, [](auto&...) { return nullptr; });  // Drops the old root.
  return builder.Add(kWhile, body.root()->shape, std::move(operands), loop.attributes,
                     loop.callees);
}

}  // namespace

void HoistLoopInvariants(Module& module) {
  const auto is_loop = [](const Instruction* instruction) { return instruction->opcode == kWhile; };
  for (Computation* computation : ThunkComputations(module)) {
    if (std::ranges::none_of(computation->instructions(), is_loop)) continue;
    Rewrite(*computation,
            [&](Builder& builder, const Instruction& instruction, const auto& operands) {
              return is_loop(&instruction) ? Hoist(builder, instruction, operands) : nullptr;
            });
  }
}

}  // namespace thunkrt
