// A tile is a rectangle. The team reads it along the operand's last dimension into on-chip memory,
// and computes and writes the results along theirs.
#include <algorithm>

#include "codegen/elements.h"
#include "codegen/team/kernels.h"
#include "passes/kernel_shape.h"

namespace thunkrt::codegen::team {
namespace {

// One of the rectangle's two directions.
struct Side {
  int64_t dimension;  // Of the result.
  int extent;
  int width;  // Of the vectors that go along it.
};

}  // namespace

void EmitTransposeTile(const TileContext& tile) {
  LaneBuilder& lanes = tile.lanes;
  IndexSpace& indices = lanes.indices();
  const Instruction& transpose = *FindTiledTranspose(tile.fusion, Platform::kCuda);
  const auto [dims, to_result] = Simplified(transpose);
  const Rectangle& rectangle = tile.tiling.rectangle;
  const Side deep{to_result.back(), rectangle.depth, rectangle.read_width};
  const Side along{std::ssize(dims) - 1, rectangle.length, tile.tiling.spread.width};
  Dims tile_dims = dims;
  for (const Side& side : {deep, along}) {
    tile_dims[side.dimension] = CeilDiv(dims[side.dimension], side.extent);
  }
  Index corner = indices.Delinearize(tile.line, tile_dims);
  // With exact ranges, a side that the rectangles fill needs no check.
  for (const Side& side : {deep, along}) {
    Affine& entry = corner[side.dimension];
    entry = indices.Variable(indices.Emit(entry), tile_dims[side.dimension]);
  }

  // Deals the rectangle out with vectors and neighbouring threads along `fast`.
  struct Cell {
    Index index;
    Affine slot;  // On chip, where rows are padded so that a column meets every bank.
    Value is_real;
  };
  const auto deal = [&](const Side& fast, const Side& slow) {
    const int across = fast.extent / fast.width;
    const int threads_across = std::min(across, tile.tiling.threads);
    const int threads_down = tile.tiling.threads / threads_across;
    std::vector<Cell> cells;
    for (int row = 0; row < slow.extent; row += threads_down) {
      for (int column = 0; column < across; column += threads_across) {
        const Affine x = ThreadDigit(lanes, 1, threads_across) + column;
        const Affine y = ThreadDigit(lanes, threads_across, threads_down) + row;
        const Turn in_fast =
            TurnAt(lanes, corner[fast.dimension] * across + x, dims[fast.dimension], fast.width);
        const Turn in_slow =
            TurnAt(lanes, corner[slow.dimension] * slow.extent + y, dims[slow.dimension]);
        Index index = corner;
        index[fast.dimension] = in_fast.place;
        index[slow.dimension] = in_slow.place;
        const Affine lane = TurnAt(lanes, x, fast.extent, fast.width).place;
        const int pitch = deep.extent + 1;
        cells.push_back({index, &fast == &deep ? y * pitch + lane : lane * pitch + y,
                         in_fast.is_real & in_slow.is_real});
      }
    }
    return cells;
  };

  const ElementType type = HeldType(transpose.type());
  const Value memory = lanes.team().memory;
  lanes.OnVectors(deep.width, [&] {
    const std::vector<Cell> cells = deal(deep, along);
    std::vector<Values> values;
    values.reserve(cells.size());
    for (const Cell& cell : cells) {
      Affine source;
      for (int64_t d : to_result) source = source * dims[d] + cell.index[d];
      values.push_back(tile.evaluator.AtPosition(*transpose.operands[0], source));
    }
    for (size_t i = 0; i < cells.size(); ++i) lanes.Store(values[i], memory, type, cells[i].slot);
  });
  lanes.team().synchronize();

  lanes.OnVectors(along.width, [&] {
    const std::vector<Cell> cells = deal(along, deep);
    std::vector<Turn> turns;
    turns.reserve(cells.size());
    for (const Cell& cell : cells) turns.push_back({Linearize(cell.index, dims), cell.is_real});
    Prefetch(tile, Product(dims), turns);
    for (size_t i = 0; i < cells.size(); ++i) {
      tile.evaluator.Fix(transpose, lanes.Load(memory, type, cells[i].slot));
      lanes.ir().If(turns[i].is_real, [&] {
        tile.StoreResults(tile.ResultsAt(Product(dims), turns[i].place), turns[i].place);
      });
    }
  });
}

}  // namespace thunkrt::codegen::team
