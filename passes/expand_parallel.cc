#include "passes/expand_parallel.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "passes/expansions/scalar_bodies.h"
#include "passes/patterns.h"

namespace thunkrt {
namespace {

using enum Opcode;

ElementType PositionType(int64_t count) {
  return count > std::numeric_limits<int32_t>::max() ? ElementType::kS64 : ElementType::kS32;
}

// The gradient of a loss that picks one class from each row. As a selection, it is computed where
// it is used, and no array of zeros is written or read. Null for any other scatter.
Instruction* ScatterAsSelection(Module& module, Builder& builder, const Instruction& scatter,
                                const Instructions& operands) {
  const auto& attr = scatter.attr<IndexingAttr>();
  const Literal* fill = SplatValue(*operands[0]);
  if (operands.size() != 3 || !fill || attr.index_map.size() != 1 ||
      std::ssize(attr.operand_batching) + 1 != scatter.shape.rank()) {
    return nullptr;
  }
  const Dims& dims = scatter.dims();
  const Dims rows = Pick(dims, attr.operand_batching);
  if (operands[2]->shape.element_count() != Product(rows) || !attr.window_dims.empty() ||
      !std::ranges::is_sorted(attr.indices_batching)) {
    return nullptr;
  }
  const auto spread = [&](Instruction* per_row) {
    return builder.Broadcast(builder.Reshape(per_row, rows), dims, attr.operand_batching);
  };
  const int64_t d = attr.index_map[0];
  const ElementType type =
      operands[1]->type() == ElementType::kS32 ? PositionType(dims[d]) : ElementType::kS64;
  Instruction* is_picked = builder.Compare(Direction::kEq, builder.Iota(type, dims, d),
                                           spread(builder.Convert(operands[1], type)));
  expr::Tracer tracer(module, builder);
  Instruction* updated = tracer.Use(expr::Map(
      scatter.callees[0], tracer.Wrap({builder.Splat(*fill, operands[2]->dims()), operands[2]})));
  return builder.Elementwise(kSelect, {is_picked, spread(updated), operands[0]});
}

// For `count` keys of `type`, the most significant first, and a position that it ignores.
Computation* LexicographicOrder(Module& module, int64_t count, ElementType type,
                                ElementType position_type) {
  std::vector<ElementType> parameters(2 * count, type);
  parameters.insert(parameters.end(), 2, position_type);
  return BuildScalarComputation(
      module, "starts_first", parameters, [&](Builder& b, const Instructions& x) {
        Instruction* less = nullptr;
        for (int64_t k = 2 * count - 2; k >= 0; k -= 2) {
          Instruction* own = b.Compare(Direction::kLt, x[k], x[k + 1]);
          less =
              less ? b.Elementwise(kSelect, {b.Compare(Direction::kEq, x[k], x[k + 1]), less, own})
                   : own;
        }
        return less;
      });
}

}  // namespace

Instruction* PadDimension(Builder& builder, Instruction* array, Instruction* value,
                          int64_t dimension, int64_t low, int64_t high) {
  if (low == 0 && high == 0) return array;
  const Dims none(array->shape.rank(), 0);
  PadAttr padding{none, none, none};
  padding.low[dimension] = low;
  padding.high[dimension] = high;
  Shape shape = array->shape;
  shape.dims[dimension] += low + high;
  return builder.Add(kPad, std::move(shape), {array, value}, std::move(padding));
}

Instruction* ExpandScatter(Module& module, Builder& builder, const Instruction& scatter,
                           Instructions operands, Platform platform) {
  if (Instruction* made = ScatterAsSelection(module, builder, scatter, operands)) return made;
  if (OrderOf(scatter, platform) != ScatterOrder::kRunByRun) {
    return builder.Clone(scatter, std::move(operands));
  }
  IndexingAttr attr = scatter.attr<IndexingAttr>();
  const UpdateDimRoles roles = RolesOfUpdateDims(scatter);
  const Dims& update_dims = scatter.operands.back()->dims();
  const Dims window = Pick(update_dims, attr.window_dims);
  const int64_t listing = std::ssize(roles.batching);
  const Dims list =
      Join(Pick(update_dims, roles.batching), {Product(Pick(update_dims, roles.listing))});
  const int64_t components = std::ssize(attr.index_map);

  Instruction*& starts = operands[operands.size() / 2];
  if (attr.index_vector_dim == starts->shape.rank()) {
    starts = builder.Reshape(starts, Join(starts->dims(), {1}));
  }
  const Dims others =
      OtherDims(starts->shape.rank(), attr.indices_batching, {attr.index_vector_dim});
  const Dims order = Join(attr.indices_batching, others);
  Instructions columns;
  for (int64_t k = 0; k < components; ++k) {
    Instruction* column = builder.Slice(starts, attr.index_vector_dim, k, k + 1);
    columns.push_back(
        builder.Reshape(builder.Transpose(column, Join({attr.index_vector_dim}, order)), list));
  }
  const ElementType position_type = PositionType(list.back());
  columns.push_back(builder.Iota(position_type, list, listing));
  std::vector<Shape> shapes;
  shapes.reserve(columns.size());
  for (const Instruction* column : columns) shapes.push_back(column->shape);
  columns = builder.Elements(
      builder.Add(kSort, Shape::Tuple(std::move(shapes)), columns, DimensionsAttr{{listing}},
                  {LexicographicOrder(module, components, starts->type(), position_type)}));
  Instruction* positions = columns.back();
  columns.pop_back();
  for (Instruction*& column : columns) column = builder.Reshape(column, Join(list, {1}));
  starts = builder.Concatenate(columns, listing + 1);

  const Dims update_order = Join(roles.batching, roles.listing, attr.window_dims);
  attr.indices_batching = Sequence(listing);
  attr.index_vector_dim = listing + 1;
  attr.window_dims = OtherDims(std::ssize(list) + std::ssize(window), Sequence(listing + 1));
  const IndexingAttr by_position{.window_dims = attr.window_dims,
                                 .collapsed_dims = {listing},
                                 .index_map = {listing},
                                 .operand_batching = attr.indices_batching,
                                 .indices_batching = attr.indices_batching,
                                 .index_vector_dim = attr.index_vector_dim,
                                 .slice_sizes = Join(Dims(list.size(), 1), window)};
  for (size_t i = operands.size() / 2 + 1; i < operands.size(); ++i) {
    Instruction* listed =
        builder.Reshape(builder.Transpose(operands[i], update_order), Join(list, window));
    operands[i] = builder.Add(kGather, listed->shape, {listed, positions}, by_position);
  }
  return builder.Add(kScatter, scatter.shape, std::move(operands), std::move(attr),
                     scatter.callees);
}

Instruction* SliceThroughBorder(Builder& builder, Instruction* operand, const SliceAttr& slice) {
  Shape shape = operand->shape;
  for (size_t d = 0; d < shape.dims.size(); ++d) shape.dims[d] = slice.limits[d] - slice.starts[d];
  if (shape == operand->shape) return operand;
  const auto is_most = [&](const Instruction* part) {
    return part->shape.element_count() * 4 >= operand->shape.element_count() * 3;
  };
  if (operand->opcode == kConcatenate && std::ranges::any_of(operand->operands, is_most)) {
    const int64_t d = operand->dimensions()[0];
    Instructions parts;
    int64_t offset = 0;
    for (Instruction* piece : operand->operands) {
      SliceAttr part = slice;
      part.starts[d] = std::max<int64_t>(slice.starts[d] - offset, 0);
      part.limits[d] = std::min(slice.limits[d] - offset, piece->dims()[d]);
      if (part.starts[d] < part.limits[d]) {
        parts.push_back(SliceThroughBorder(builder, piece, part));
      }
      offset += piece->dims()[d];
    }
    return builder.Concatenate(parts, d);
  }
  if (operand->opcode == kPad && is_most(operand->operands[0]) &&
      std::ranges::max(operand->attr<PadAttr>().interior) == 0) {
    PadAttr padding = operand->attr<PadAttr>();
    SliceAttr part = slice;
    for (size_t d = 0; d < shape.dims.size(); ++d) {
      const int64_t size = operand->operand_shape(0).dims[d];
      part.starts[d] = std::max<int64_t>(slice.starts[d] - padding.low[d], 0);
      part.limits[d] = std::min(slice.limits[d] - padding.low[d], size);
      if (part.starts[d] >= part.limits[d]) {
        return builder.Broadcast(operand->operands[1], shape.dims, {});
      }
      padding.low[d] = std::max<int64_t>(padding.low[d] - slice.starts[d], 0);
      padding.high[d] = shape.dims[d] - padding.low[d] - (part.limits[d] - part.starts[d]);
    }
    Instruction* inner = SliceThroughBorder(builder, operand->operands[0], part);
    return inner->shape == shape
               ? inner
               : builder.Add(kPad, shape, {inner, operand->operands[1]}, std::move(padding));
  }
  return builder.Add(kSlice, shape, {operand}, slice);
}

Instruction* ScanFrom(Builder& builder, Instruction* input, Instruction* identity,
                      Instruction* carries, const Scan& scan, Computation* reducer) {
  const Dims& dims = input->dims();
  const auto [d, reversed] = scan;
  Instruction* started = input;
  if (carries) {
    const ElementType type = PositionType(dims[d]);
    Instruction* is_first = builder.Compare(
        Direction::kEq, builder.Iota(type, dims, d),
        builder.Splat(Literal::FromInteger(type, reversed ? dims[d] - 1 : 0), dims));
    Instruction* spread = builder.Broadcast(carries, dims, OtherDims(std::ssize(dims), {d}));
    started = builder.Elementwise(
        kSelect, {is_first, builder.Elementwise(*SimpleReducer(*reducer), {spread, input}), input});
  }
  Window window(dims.size());
  window[d].size = dims[d];
  (reversed ? window[d].pad_high : window[d].pad_low) = dims[d] - 1;
  return builder.Add(kReduceWindow, input->shape, {started, identity}, window, {reducer});
}

Instruction* SplitScan(Builder& builder, const Instruction& scan, Instruction* input,
                       Instruction* init, int64_t replicas) {
  const auto [d, reversed] = *AsScan(scan);
  const int64_t length = input->dims()[d];
  // A team takes up to a warp's width of neighbouring lines, and goes through 4096 elements at
  // once.
  const int64_t across = std::min<int64_t>(RowMajorStrides(input->dims())[d], kCudaWarpSize);
  const auto part = static_cast<int64_t>(std::bit_floor<uint64_t>(8192 / across));
  const int64_t teams = input->shape.element_count() / length * replicas / across;
  if (teams >= 128 || length <= std::max<int64_t>(4 * part, 4096)) return nullptr;

  Instruction* padded = PadDimension(builder, input, init, d, 0, RoundUp(length, part) - length);
  Dims dims = input->dims();
  dims[d] = part;
  dims.insert(dims.begin() + d, CeilDiv(length, part));
  Instruction* parts = builder.Reshape(padded, dims);
  Computation* reducer = scan.callees[0];
  Instruction* totals = ScanFrom(builder, builder.Reduce(parts, init, {d + 1}, reducer), init,
                                 nullptr, {d, reversed}, reducer);
  const int64_t shift = reversed ? -1 : 1;
  Instruction* before = PadDimension(builder, totals, init, d, shift, -shift);
  Instruction* scanned = ScanFrom(builder, parts, init, before, {d + 1, reversed}, reducer);
  return builder.Slice(builder.Reshape(scanned, padded->dims()), d, 0, length);
}

}  // namespace thunkrt
