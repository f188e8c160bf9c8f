// Squares of one vector's width are read along the operand's last dimension, turned in registers,
// and written along the result's, so that both sides use whole cache lines. The rest of the kernel
// is computed on the way out.
#include <algorithm>

#include "codegen/array_kernel.h"
#include "codegen/elements.h"
#include "passes/kernel_shape.h"

namespace thunkrt::codegen {
namespace {

// Interleaving the first half of the rows with the second, log2(width) times, transposes them.
void TurnSquare(Ir& ir, Value square, Type type, int width) {
  const auto row = [&](int i) { return ir.Offset(square, type, ir.Index(int64_t{i} * width)); };
  Values rows;
  std::vector<int32_t> low;
  std::vector<int32_t> high;
  for (int i = 0; i < width; ++i) {
    rows.push_back(ir.Load(row(i), type, width));
    low.push_back(i / 2 + i % 2 * width);
    high.push_back(low.back() + width / 2);
  }
  for (int round = 1; round < width; round *= 2) {
    Values mixed;
    for (int i = 0; i < width / 2; ++i) {
      mixed.push_back(ir.Shuffle(rows[i], rows[i + width / 2], low));
      mixed.push_back(ir.Shuffle(rows[i], rows[i + width / 2], high));
    }
    rows = mixed;
  }
  for (int i = 0; i < width; ++i) ir.Store(rows[i], row(i));
}

}  // namespace

void EmitTransposeTile(const TileContext& tile) {
  LaneBuilder& lanes = tile.lanes;
  Ir& ir = lanes.ir();
  IndexSpace& indices = lanes.indices();
  const Instruction& transpose = *FindTiledTranspose(tile.fusion, Platform::kHost);
  const auto [dims, to_result] = Simplified(transpose);
  // The operand's last dimension is the "depth", at `deep` in the result; the result's is the line.
  const int64_t deep = to_result.back();
  const int64_t depth = dims[deep];
  const int64_t length = tile.tiling.inner;
  const Type type = MemoryType(transpose.type());
  const int lanes_of_type = lanes.target().traits().vector_lanes / (BitWidth(type) > 32 ? 2 : 1);
  const int width = std::min(lanes.WidthFor(std::min(depth, length)), lanes_of_type);
  const Value square = ir.Allocate(type, int64_t{width} * width);
  const Value step = ir.Index(width);

  Dims tile_dims = dims;
  tile_dims[deep] = CeilDiv(depth, kTransposeTileDepth);
  tile_dims.back() = 1;
  Index index = indices.Delinearize(tile.line, tile_dims);
  const Value top = ir.Convert(indices.Emit(index[deep] * kTransposeTileDepth), Type::kI64);
  const Value bottom = Min(top + ir.Index(kTransposeTileDepth), ir.Index(depth));

  // For each of the square's rows, which lie from `first_row` on in a dimension of `rows`, puts
  // lanes on its columns.
  const auto for_square = [&](Value first_row, int64_t rows, Value first_column, int64_t columns,
                              absl::FunctionRef<void(const Affine&, const Affine&, Value)> body) {
    const Value row_count = rows % width == 0 ? step : Min(step, ir.Index(rows) - first_row);
    ir.For(ir.Index(0), row_count, ir.Index(1), [&](Value i) {
      lanes.OnLanes(first_column, ir.Index(columns), columns, width, {},
                    [&](const Affine& column, const Values&) {
                      body(indices.Variable(first_row + i, rows), column,
                           ir.Offset(square, type, i * step));
                      return Values{};
                    });
    });
  };
  ir.For(top, bottom, step, [&](Value level) {
    ir.For(tile.begin, tile.end, step, [&](Value along) {
      for_square(
          along, length, level, depth, [&](const Affine& row, const Affine& column, Value slot) {
            index.back() = row;
            index[deep] = column;
            Index source;
            for (int64_t d : to_result) source.push_back(index[d]);
            const Values element = tile.evaluator.AtPosition(
                *transpose.operands[0], Linearize(source, Pick(dims, to_result)));
            ir.Store(ir.Splat(ToMemory(lanes.target(), element[0], transpose.type()), width), slot);
          });
      TurnSquare(ir, square, type, width);
      for_square(
          level, depth, along, length, [&](const Affine& row, const Affine& column, Value slot) {
            index[deep] = row;
            index.back() = column;
            const Affine position = Linearize(index, dims);
            tile.evaluator.Fix(transpose, {FromMemory(lanes.target(), ir.Load(slot, type, width),
                                                      transpose.type())});
            tile.StoreResults(tile.ResultsAt(Product(dims), position), position);
          });
    });
  });
}

}  // namespace thunkrt::codegen
