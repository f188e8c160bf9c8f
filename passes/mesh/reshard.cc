#include "passes/mesh/reshard.h"

#include <algorithm>
#include <string>
#include <utility>

namespace thunkrt {
namespace {

using enum Opcode;

std::vector<Dims> CutIntoGroups(const Dims& devices, int64_t group_size) {
  std::vector<Dims> groups;
  for (auto first = devices.begin(); first != devices.end(); first += group_size) {
    groups.emplace_back(first, first + group_size);
  }
  return groups;
}

Instruction* SumAddends(Module& module, Builder& builder, Instruction* tile,
                        const Sharding& sharding) {
  const int64_t tiles = sharding.tile_count();
  std::vector<Dims> groups(sharding.devices.size() / sharding.addends);
  for (int64_t i = 0; i < std::ssize(sharding.devices); ++i) {
    groups[i / (tiles * sharding.addends) * tiles + i % tiles].push_back(sharding.devices[i]);
  }
  return builder.Add(kAllReduce, tile->shape, {tile},
                     CollectiveAttr{kCompilerChannel, true, std::move(groups)},
                     {BuildReducer(module, kAdd, tile->type())});
}

// The tiles are stacked just before the first dimension that is cut. If it is the only one, they
// then lie as in the whole array. The result has room for just the first copy of each tile, and an
// all-gather leaves out the members for whom it has none.
Instruction* JoinTiles(Builder& builder, Instruction* tile, const Sharding& sharding,
                       std::vector<Dims> groups) {
  const Dims& tiles = sharding.tiles;
  const int64_t first =
      std::ranges::find_if(tiles, [](int64_t n) { return n > 1; }) - tiles.begin();
  const absl::Span<const int64_t> dims = tile->dims();
  const auto stacked = [&](const Dims& stack) {
    return Join(dims.first(first), stack, dims.subspan(first));
  };
  const Shape gathered = Shape::Array(tile->type(), stacked({sharding.tile_count()}));
  Instruction* all = builder.Add(kAllGather, gathered, {builder.Reshape(tile, stacked({1}))},
                                 CollectiveAttr{kCompilerChannel, true, std::move(groups), first});

  Dims stack = tiles;
  std::erase(stack, 1);
  Dims order = Sequence(first);
  int64_t next_in_stack = first;
  for (int64_t d = first; d < std::ssize(dims); ++d) {
    if (tiles[d] > 1) order.push_back(next_in_stack++);
    order.push_back(d + std::ssize(stack));
  }
  return builder.Reshape(builder.Transpose(builder.Reshape(all, stacked(stack)), order),
                         sharding.WholeShape(tile->shape).dims);
}

// This device's entry of `table`.
Instruction* LookUp(Builder& builder, const Dims& table) {
  constexpr ElementType kType = ElementType::kS64;
  std::string bytes(reinterpret_cast<const char*>(table.data()), table.size() * sizeof(table[0]));
  Instruction* all = builder.Constant({Shape::Array(kType, {std::ssize(table)}), std::move(bytes)});
  Instruction* device = builder.Add(kPartitionId, Shape::Array(ElementType::kU32), {});
  return builder.Reshape(builder.Add(kDynamicSlice, Shape::Array(kType, {1}), {all, device}), {});
}

Literal Zero(ElementType type) { return Literal::FromInteger(type, 0); }

Instruction* PadTo(Builder& builder, Instruction* array, const Shape& shape) {
  if (array->shape == shape) return array;
  PadAttr padding{Dims(shape.rank()), shape.dims, Dims(shape.rank())};
  for (int64_t d = 0; d < shape.rank(); ++d) padding.high[d] -= array->dims()[d];
  return builder.Add(kPad, shape, {array, builder.Constant(Zero(shape.type))}, std::move(padding));
}

Instruction* KeepOnFirstAddend(Builder& builder, Instruction* tile, const Sharding& sharding) {
  Dims addends;
  for (const Sharding::Holding& holding : sharding.Holdings()) addends.push_back(holding.addend);
  Instruction* is_first = builder.Compare(Direction::kEq, LookUp(builder, addends),
                                          builder.Constant(Zero(ElementType::kS64)));
  return builder.Elementwise(kSelect, {builder.Broadcast(is_first, tile->dims(), {}), tile,
                                       builder.Splat(Zero(tile->type()), tile->dims())});
}

bool IsSameInAllTiles(const Instruction& whole, const Sharding& sharding) {
  return whole.opcode == kBroadcast && sharding.tile_count() > 1 &&
         Product(Pick(sharding.tiles, whole.dimensions())) == 1 &&
         sharding.WholeShape(sharding.TileShape(whole.shape)) == whole.shape;
}

}  // namespace

Instruction* GatherTiles(Module& module, Builder& builder, Instruction* tile,
                         const Sharding& sharding, const Shape& whole, int64_t device_count,
                         bool keep_copies) {
  if (whole.element_count() == 0) return builder.Splat(Zero(whole.type), whole.dims);
  if (sharding.addends > 1) tile = SumAddends(module, builder, tile, sharding);
  const int64_t group_size =
      keep_copies ? sharding.tile_count() : device_count / sharding.manual_groups;
  if (group_size == 1) return tile;
  std::vector<Dims> groups = CutIntoGroups(
      sharding.is_replicated() ? Sequence(device_count) : sharding.devices, group_size);
  if (sharding.tile_count() == 1) {
    return builder.Add(kCollectiveBroadcast, tile->shape, {tile},
                       CollectiveAttr{kCompilerChannel, false, std::move(groups)});
  }
  Instruction* array = JoinTiles(builder, tile, sharding, std::move(groups));
  for (int64_t d = 0; d < whole.rank(); ++d) array = builder.Slice(array, d, 0, whole.dims[d]);
  return array;
}

Instruction* CutTile(Builder& builder, Instruction* whole, const Sharding& sharding) {
  const Shape shape = sharding.TileShape(whole->shape);
  if (shape.element_count() == 0) return builder.Splat(Zero(shape.type), shape.dims);
  Instruction* tile = whole;
  if (IsSameInAllTiles(*whole, sharding)) {
    tile = builder.Broadcast(whole->operands[0], shape.dims, whole->dimensions());
  } else if (sharding.tile_count() > 1) {
    std::vector<Dims> starts(shape.rank());  // By dimension, then device.
    for (const Sharding::Holding& holding : sharding.Holdings()) {
      const Dims origin = sharding.TileOrigin(whole->shape, holding.tile);
      for (int64_t d = 0; d < shape.rank(); ++d) starts[d].push_back(origin[d]);
    }
    Instructions operands = {PadTo(builder, whole, sharding.WholeShape(shape))};
    for (int64_t d = 0; d < shape.rank(); ++d) {
      operands.push_back(sharding.tiles[d] > 1 ? LookUp(builder, starts[d])
                                               : builder.Constant(Zero(ElementType::kS64)));
    }
    tile = builder.Add(kDynamicSlice, shape, std::move(operands));
  }
  return sharding.addends > 1 ? KeepOnFirstAddend(builder, tile, sharding) : tile;
}

}  // namespace thunkrt
