// Squares of one vector's width are read along the operand's last dimension, turned in registers,
// and written along the result's, so that both sides use whole cache lines. The rest of the kernel
// is computed on the way out.
#include <algorithm>

#include "codegen/array_kernel.h"
#include "codegen/elements.h"
#include "passes/kernel_shape.h"

namespace thunkrt::codegen {
namespace {

// A kernel of up to this many instructions may have them repeated for each row of a square.
constexpr int kMaxUnrolledInstructions = 4;

// Interleaving the first half of the rows with the second, log2(width) times, transposes them.
Values Turned(Values rows) {
  const int width = static_cast<int>(rows.size());
  std::vector<int32_t> low;
  std::vector<int32_t> high;
  for (int i = 0; i < width; ++i) {
    low.push_back(i / 2 + i % 2 * width);
    high.push_back(low.back() + width / 2);
  }
  for (int round = 1; round < width; round *= 2) {
    Values mixed;
    for (int i = 0; i < width / 2; ++i) {
      mixed.push_back(rows[i].ir->Shuffle(rows[i], rows[i + width / 2], low));
      mixed.push_back(rows[i].ir->Shuffle(rows[i], rows[i + width / 2], high));
    }
    rows = mixed;
  }
  return rows;
}

// The operand's last dimension is the "depth", and the result's is the line.
class TransposeEmitter {
 public:
  explicit TransposeEmitter(const TileContext& tile)
      : tile_(tile),
        lanes_(tile.lanes),
        ir_(tile.lanes.ir()),
        indices_(tile.lanes.indices()),
        transpose_(*FindTiledTranspose(tile.fusion, Platform::kHost)),
        simple_(Simplified(transpose_)),
        deep_(simple_.to_result.back()),
        depth_(simple_.dims[deep_]),
        length_(tile.tiling.inner),
        type_(MemoryType(transpose_.type())),
        width_(std::min(lanes_.WidthFor(std::min(depth_, length_)),
                        lanes_.target().traits().vector_lanes / (BitWidth(type_) > 32 ? 2 : 1))) {}

  void Emit() {
    Dims tile_dims = simple_.dims;
    tile_dims[deep_] = CeilDiv(depth_, kTransposeTileDepth);
    tile_dims.back() = 1;
    index_ = indices_.Delinearize(tile_.line, tile_dims);
    const Value top = ir_.Convert(indices_.Emit(index_[deep_] * kTransposeTileDepth), Type::kI64);
    const Value bottom = Min(top + ir_.Index(kTransposeTileDepth), ir_.Index(depth_));
    const bool unrolls = lanes_.peels() && tile_.fusion.size() <= kMaxUnrolledInstructions;
    ir_.For(top, bottom, ir_.Index(width_), [&](Value level) {
      ir_.For(tile_.begin, tile_.end, ir_.Index(width_), [&](Value along) {
        const Value is_usual = IsWhole(level, depth_) & IsWhole(along, length_);
        ir_.If(
            unrolls ? is_usual : is_usual.Int(0), [&] { return InRegisters(level, along); },
            [&] { return ThroughStack(level, along); });
      });
    });
  }

 private:
  // Whether the square from `first` on is as large as the first of its dimension.
  Value IsWhole(Value first, int64_t size) {
    if (size <= width_ || size % width_ == 0) return ir_.Int(Type::kBool, 1);
    return Less(first, ir_.Index(size - width_));
  }

  Value Read(const Affine& level, const Affine& along) {
    index_[deep_] = level;
    index_.back() = along;
    Index source;
    for (const int64_t d : simple_.to_result) source.push_back(index_[d]);
    const Values element = tile_.evaluator.AtPosition(
        *transpose_.operands[0], Linearize(source, Pick(simple_.dims, simple_.to_result)));
    return ir_.Splat(ToMemory(lanes_.target(), element[0], transpose_.type()), width_);
  }

  void Write(Value turned, const Affine& level, const Affine& along) {
    index_[deep_] = level;
    index_.back() = along;
    const Affine position = Linearize(index_, simple_.dims);
    tile_.evaluator.Fix(transpose_, {FromMemory(lanes_.target(), turned, transpose_.type())});
    tile_.StoreResults(tile_.ResultsAt(Product(simple_.dims), position), position);
  }

  Values InRegisters(Value first_level, Value first_along) {
    const int64_t levels = std::min<int64_t>(depth_, width_);
    const int64_t places = std::min<int64_t>(length_, width_);
    const Affine level = indices_.Variable(first_level, depth_ - levels + 1);
    const Affine along = indices_.Variable(first_along, length_ - places + 1);
    Values square(width_, ir_.Splat(ir_.Zero(type_), width_));
    lanes_.OnFirstLanes(ir_.Index(levels), width_, [&](const Affine& lane) {
      for (int i = 0; i < places; ++i) square[i] = Read(level + lane, along + i);
    });
    square = Turned(square);
    lanes_.OnFirstLanes(ir_.Index(places), width_, [&](const Affine& lane) {
      for (int i = 0; i < levels; ++i) Write(square[i], level + i, along + lane);
    });
    return {};
  }

  Values ThroughStack(Value level, Value along) {
    const Value stack = ir_.Allocate(type_, int64_t{width_} * width_);
    const auto slot = [&](Value i) { return ir_.Offset(stack, type_, i * ir_.Index(width_)); };
    ForRows(along, length_, level, depth_, [&](const Affine& row, const Affine& column, Value i) {
      ir_.Store(Read(column, row), slot(i));
    });
    Values square(width_);
    for (int i = 0; i < width_; ++i) square[i] = ir_.Load(slot(ir_.Index(i)), type_, width_);
    square = Turned(square);
    for (int i = 0; i < width_; ++i) ir_.Store(square[i], slot(ir_.Index(i)));
    ForRows(level, depth_, along, length_, [&](const Affine& row, const Affine& column, Value i) {
      Write(ir_.Load(slot(i), type_, width_), row, column);
    });
    return {};
  }

  // For each of a square's rows, which lie from `first_row` on in a dimension of `rows`, puts lanes
  // on its columns.
  void ForRows(Value first_row, int64_t rows, Value first_column, int64_t columns,
               absl::FunctionRef<void(const Affine&, const Affine&, Value)> body) {
    const Value step = ir_.Index(width_);
    const Value row_count = rows % width_ == 0 ? step : Min(step, ir_.Index(rows) - first_row);
    ir_.For(ir_.Index(0), row_count, ir_.Index(1), [&](Value i) {
      lanes_.OnLanes(first_column, ir_.Index(columns), columns, width_, {},
                     [&](const Affine& column, const Values&) {
                       body(indices_.Variable(first_row + i, rows), column, i);
                       return Values{};
                     });
    });
  }

  const TileContext& tile_;
  LaneBuilder& lanes_;
  Ir& ir_;
  IndexSpace& indices_;
  const Instruction& transpose_;
  const SimpleTranspose simple_;
  const int64_t deep_;  // Where the depth is in the result.
  const int64_t depth_;
  const int64_t length_;
  const Type type_;
  const int width_;
  Index index_;  // Into the result.
};

}  // namespace

void EmitTransposeTile(const TileContext& tile) { TransposeEmitter(tile).Emit(); }

}  // namespace thunkrt::codegen
