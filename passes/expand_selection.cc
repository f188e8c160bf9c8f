#include "passes/expand_selection.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "passes/expand_parallel.h"
#include "passes/expansions/scalar_bodies.h"

namespace thunkrt {
namespace {

using enum Opcode;
using ElementType::kF32, ElementType::kS32, ElementType::kS64, ElementType::kU32;

// Up to here, one pass over a row for each result is quicker than sorting it.
constexpr int64_t kMaxTopKPasses = 4;
constexpr int64_t kMinTopKPiece = 1024;

Instruction* TopKBySorting(Module& module, Builder& builder, const TopKAttr& attr,
                           Instruction* input, Platform platform) {
  const int64_t last = input->shape.rank() - 1;
  const ElementType type = input->type();
  Computation* comparator = BuildScalarComputation(
      module, "comes_first", {type, type, kS32, kS32}, [&](Builder& b, const Instructions& x) {
        return b.Compare(attr.largest ? Direction::kGt : Direction::kLt, x[0], x[1], IsFloat(type));
      });
  const auto best_of = [&](const Instructions& arrays) {
    const int64_t d = arrays[0]->shape.rank() - 1;
    Instructions sorted =
        builder.Elements(builder.Add(kSort, Shape::Tuple({arrays[0]->shape, arrays[1]->shape}),
                                     arrays, DimensionsAttr{{d}}, {comparator}));
    for (Instruction*& array : sorted) array = builder.Slice(array, d, 0, attr.k);
    return sorted;
  };
  Instructions candidates = {input, builder.Iota(kS32, input->dims(), last)};
  // A GPU sorts short pieces on chip. The best of each go on, and all that fill no piece.
  const auto piece =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(4 * attr.k, kMinTopKPiece)));
  const Dims rows(input->dims().begin(), input->dims().end() - 1);
  while (platform == Platform::kCuda && candidates[0]->dims().back() > 2 * piece) {
    const int64_t length = candidates[0]->dims().back();
    const int64_t count = length / piece;
    Instructions pieces = candidates;
    for (Instruction*& array : pieces) {
      array =
          builder.Reshape(builder.Slice(array, last, 0, count * piece), Join(rows, {count, piece}));
    }
    pieces = best_of(pieces);
    for (size_t i = 0; i < pieces.size(); ++i) {
      Instructions kept = {builder.Reshape(pieces[i], Join(rows, {count * attr.k}))};
      if (count * piece < length) {
        kept.push_back(builder.Slice(candidates[i], last, count * piece, length));
      }
      candidates[i] = builder.Concatenate(kept, last);
    }
  }
  return builder.Tuple(best_of(candidates));
}

// Turns the bits of a float into an integer that compares in the float's total order, and back.
Instruction* FlipNegatives(Builder& builder, Instruction* bits) {
  Instruction* sign = builder.WithInteger(kShiftRightArithmetic, bits, 31);
  return builder.Elementwise(kXor, {bits, builder.WithInteger(kShiftRightLogical, sign, 1)});
}

// Each element gets a distinct key: its value above its inverted position. Pass j then takes the
// greatest key below that of pass j - 1.
Instruction* TopKByPasses(Module& module, Builder& builder, const TopKAttr& attr,
                          Instruction* input) {
  const Dims& dims = input->dims();
  const int64_t last = input->shape.rank() - 1;
  const bool is_float = IsFloat(input->type());
  Instruction* order =
      is_float ? FlipNegatives(builder, builder.BitcastConvert(builder.Convert(input, kF32), kS32))
               : builder.Convert(input, kS32);
  if (!attr.largest) order = builder.Elementwise(kNot, {order});
  Instruction* keys = builder.Elementwise(
      kOr, {builder.WithInteger(kShiftLeft, builder.Convert(order, kS64), 32),
            builder.Convert(builder.Elementwise(kNot, {builder.Iota(kU32, dims, last)}), kS64)});

  Instruction* lowest =
      builder.Constant(Literal::FromInteger(kS64, std::numeric_limits<int64_t>::min()));
  Computation* maximum = BuildReducer(module, kMaximum, kS64);
  Dims column = dims;
  column.back() = 1;
  Instructions columns;
  for (Instruction* rest = keys; std::ssize(columns) < attr.k;) {
    Instruction* best = builder.Reduce(rest, lowest, {last}, maximum);
    columns.push_back(builder.Reshape(best, column));
    Instruction* below =
        builder.Compare(Direction::kLt, keys, builder.Broadcast(best, dims, Sequence(last)));
    rest = builder.Elementwise(kSelect, {below, keys, builder.Broadcast(lowest, dims, {})});
  }
  Instruction* top = builder.Concatenate(columns, last);
  Instruction* values = builder.Convert(builder.WithInteger(kShiftRightArithmetic, top, 32), kS32);
  if (!attr.largest) values = builder.Elementwise(kNot, {values});
  if (is_float) values = builder.BitcastConvert(FlipNegatives(builder, values), kF32);
  return builder.Tuple({builder.Convert(values, input->type()),
                        builder.Elementwise(kNot, {builder.Convert(top, kS32)})});
}

// Applies a computation of scalars to whole arrays.
Instruction* Apply(Module& module, Builder& builder, Computation* scalar,
                   const Instructions& arguments) {
  expr::Tracer tracer(module, builder);
  return tracer.Use(expr::Map(scalar, tracer.Wrap(arguments)));
}

// For each window, the entry of `positions` that `select` picks; -1 if it holds only padding.
Instruction* SelectPositions(Module& module, Builder& builder, const Instruction& instruction,
                             const Instructions& operands, Instruction* positions) {
  const ElementType type = operands[0]->type();
  const ElementType position_type = positions->type();
  Computation* pick = BuildScalarComputation(
      module, "pick", {type, position_type, type, position_type},
      [&](Builder& b, const Instructions& x) {
        Instruction* zero = b.Constant(Literal::FromInteger(position_type, 0));
        Instruction* wins =
            b.Elementwise(kAnd, {b.Compare(Direction::kGe, x[1], zero),
                                 Apply(module, b, instruction.callees[0], {x[0], x[2]})});
        Instruction* stays = b.Elementwise(kOr, {b.Compare(Direction::kLt, x[3], zero), wins});
        return b.Tuple({b.Elementwise(kSelect, {stays, x[0], x[2]}),
                        b.Elementwise(kSelect, {stays, x[1], x[3]})});
      });
  const Dims& windows = operands[1]->dims();
  return builder.Element(
      builder.Add(kReduceWindow,
                  Shape::Tuple({Shape::Array(type, windows), Shape::Array(position_type, windows)}),
                  {operands[0], positions, builder.Constant(Literal::FromInteger(type, 0)),
                   builder.Constant(Literal::FromInteger(position_type, -1))},
                  instruction.attributes, {pick}),
      1);
}

bool WindowsTile(const Window& window, const Dims& dims) {
  return std::ranges::equal(window, dims, [](const WindowDim& w, int64_t size) {
    return w == WindowDim{.size = w.size, .stride = w.size} && size % w.size == 0;
  });
}

}  // namespace

Instruction* ExpandTopK(Module& module, Builder& builder, const Instruction& topk,
                        Instruction* input, Platform platform) {
  const auto& attr = topk.attr<TopKAttr>();
  const bool fits_key = ByteWidth(input->type()) <= 4 && input->type() != kU32;
  if (fits_key && attr.k <= kMaxTopKPasses) return TopKByPasses(module, builder, attr, input);
  return TopKBySorting(module, builder, attr, input, platform);
}

Instruction* ExpandSelectAndScatter(Module& module, Builder& builder,
                                    const Instruction& instruction, const Instructions& operands,
                                    Platform platform) {
  const Dims& dims = instruction.dims();
  const int64_t count = instruction.shape.element_count();
  Instruction* positions = builder.Reshape(
      builder.Iota(count <= std::numeric_limits<int32_t>::max() ? kS32 : kS64, {count}, 0), dims);
  Instruction* picked = SelectPositions(module, builder, instruction, operands, positions);
  Instruction* source = builder.Convert(operands[1], instruction.type());
  const auto& window = instruction.attr<Window>();
  if (!WindowsTile(window, dims)) {
    const IndexingAttr indexing{
        .collapsed_dims = {0}, .index_map = {0}, .index_vector_dim = picked->shape.rank()};
    Instruction* base = builder.Broadcast(operands[2], {count}, {});
    Instruction* scatter = builder.Add(kScatter, base->shape, {base, picked, source}, indexing,
                                       {instruction.callees[1]});
    return builder.Reshape(ExpandScatter(module, builder, *scatter, scatter->operands, platform),
                           dims);
  }
  // Each element is in one window, so it can look its own result up.
  Dims tiled;
  Dims window_dims;
  for (size_t d = 0; d < dims.size(); ++d) {
    window_dims.push_back(std::ssize(tiled));
    tiled.insert(tiled.end(), {source->dims()[d], window[d].size});
  }
  const auto spread = [&](Instruction* per_window) {
    return builder.Reshape(builder.Broadcast(per_window, tiled, window_dims), dims);
  };
  Instruction* init = builder.Broadcast(operands[2], dims, {});
  return builder.Elementwise(
      kSelect, {builder.Compare(Direction::kEq, spread(picked), positions),
                Apply(module, builder, instruction.callees[1], {init, spread(source)}), init});
}

}  // namespace thunkrt
