#include "codegen/array_kernel.h"

#include <algorithm>

#include "codegen/elements.h"
#include "codegen/elementwise.h"
#include "codegen/team/kernels.h"
#include "passes/kernel_shape.h"
#include "passes/patterns.h"

namespace thunkrt::codegen {
namespace {

using enum Opcode;

// Whether a kernel runs for long enough to earn code that takes twice as long to compile. Before
// AVX-512, masks are slow enough to matter in almost any.
bool EarnsMoreCode(const Target& target, const Tiling& tiling) {
  return !target.is_gpu() && tiling.nanoseconds >= (target.traits().has_avx512() ? 10'000 : 1000);
}

void EmitScanTile(const TileContext& tile) {
  const Instruction& root = *tile.fusion.root();
  const Scan scan = *AsScan(root);
  const Dims& dims = ResultDims(root);
  const int64_t length = dims[scan.dimension];
  const auto operands = absl::MakeConstSpan(root.operands);
  const size_t count = operands.size() / 2;
  tile.ForLanes(tile.lanes.WidthFor(tile.tiling.inner), [&](const Affine& column) {
    const auto step = [&](const Affine& k, const Values& folded) {
      const Affine place = scan.reversed ? length - 1 - k : k;
      const Affine position = (tile.line * length + place) * tile.tiling.inner + column;
      const Values next = tile.evaluator.AllAt(operands.first(count),
                                               tile.lanes.indices().Delinearize(position, dims));
      // The reducer always gets the earlier elements first.
      Values result = ApplyScalarComputation(
          tile.lanes.target(), *root.callees[0],
          scan.reversed ? Concatenate(next, folded) : Concatenate(folded, next));
      tile.Store(root, result, position);
      return result;
    };
    tile.lanes.ForEach(length, tile.evaluator.AllAt(operands.last(count), {}), step);
  });
}

// Scalars are computed once, ahead of the loops. Those that need a reduction wait for its pass.
void HoistScalars(const Computation& fusion, Evaluator& evaluator) {
  std::vector<bool> waits(fusion.size());
  for (const Instruction* member : fusion.instructions()) {
    waits[member->id] =
        ReducedRows(*member) || StandsAlone(*member, Platform::kHost) || member->opcode == kTuple ||
        std::ranges::any_of(member->operands, [&](auto* operand) { return waits[operand->id]; });
    if (!waits[member->id] && member->shape.element_count() == 1) evaluator.AtPosition(*member, 0);
  }
}

void EmitTile(const TileContext& tile) {
  const bool on_gpu = tile.lanes.target().is_gpu();
  switch (tile.tiling.kind) {
    case KernelKind::kLoop:
      return on_gpu ? team::EmitLoopTile(tile) : EmitLoopTile(tile);
    case KernelKind::kRows:
      return on_gpu ? team::EmitRowTile(tile) : EmitRowTile(tile);
    case KernelKind::kColumns:
      return on_gpu ? team::EmitColumnTile(tile) : EmitColumnTile(tile);
    case KernelKind::kTranspose:
      return on_gpu ? team::EmitTransposeTile(tile) : EmitTransposeTile(tile);
    case KernelKind::kScan:
      return on_gpu ? team::EmitScanTile(tile) : EmitScanTile(tile);
    case KernelKind::kScatter:
      return EmitScatterTile(tile);
    case KernelKind::kSort:
      return on_gpu ? team::EmitSortTile(tile) : EmitSortTile(tile);
  }
}

}  // namespace

// One long chain of dependent steps leaves the processor's units idle. But several of the longest
// no longer fit in its registers, and they are code that only a long run repays.
bool TileContext::Interleaves(int64_t cost) const {
  return lanes.target().traits().has_avx512() && tiling.nanoseconds >= 100'000 && cost >= 12 &&
         cost <= 300;
}

void TileContext::ForLanes(int width, absl::FunctionRef<void(const Affine&)> body) const {
  lanes.ForLanes(begin, end, tiling.inner, width, {}, [&](const Affine& column, const Values&) {
    body(column);
    return Values{};
  });
}

void TileContext::Store(const Instruction& instruction, const Values& components,
                        const Affine& position, size_t first) const {
  auto next = components.begin();
  for (const Shape& shape : instruction.shape.Leaves()) {
    const auto after = next + static_cast<int64_t>(ComponentCount(shape.type));
    lanes.Store({next, after}, results[first++], shape.type, position);
    next = after;
  }
}

std::vector<Values> TileContext::ResultsAt(int64_t count, const Affine& position) const {
  std::vector<Values> values;
  for (const Instruction* result : fusion.Results()) {
    Values& value = values.emplace_back();
    if (Product(ResultDims(*result)) == count) value = evaluator.AtPosition(*result, position);
  }
  return values;
}

void TileContext::StoreResults(const std::vector<Values>& values, const Affine& position) const {
  const std::vector<Instruction*> all = fusion.Results();
  for (size_t i = 0; i < all.size(); ++i) {
    if (!values[i].empty()) Store(*all[i], values[i], position, i);
  }
}

Index TileContext::UpdateStart() const {
  const Instruction& root = *fusion.root();
  Index start;
  for (size_t d = 0; d < root.dims().size(); ++d) {
    start.push_back(evaluator.ClampedIndex(*root.operands[d + 2], {},
                                           root.dims()[d] - root.operand_shape(1).dims[d]));
  }
  return start;
}

void TileContext::StoreUpdate(const Values& element, const Index& start,
                              const Affine& position) const {
  const Instruction& root = *fusion.root();
  Index target = lanes.indices().Delinearize(position, root.operand_shape(1).dims);
  for (size_t d = 0; d < target.size(); ++d) target[d] = target[d] + start[d];
  Store(root, element, Linearize(target, root.dims()));
}

void TileContext::FixRowValues(const Affine& row,
                               absl::FunctionRef<Values(const Instruction&)> fold) const {
  const KernelShape shape(fusion);
  for (const Instruction* member : fusion.instructions()) {
    if (member->opcode != kTuple && shape.IsAligned(*member) &&
        Product(ResultDims(*member)) == shape.rows()->count) {
      evaluator.Fix(*member, ReducedRows(*member) && CanReorder(*member)
                                 ? fold(*member)
                                 : evaluator.AtPosition(*member, row));
    }
  }
}

void EmitArrayKernel(Ir& ir, const Target& target, absl::string_view name,
                     const Computation& fusion, const Tiling& tiling) {
  const int64_t parameters = std::ssize(fusion.parameters());
  const int64_t buffer_count = parameters + std::ssize(fusion.root()->shape.Leaves()) +
                               (KernelShape(fusion).workspace_bytes() > 0 ? 1 : 0);
  const auto body = [&](const Values& buffers, const Team& team,
                        Target::ForEachTile for_each_tile) {
    LaneBuilder lanes(ir, target, team);
    if (EarnsMoreCode(target, tiling)) lanes.PeelLastRounds();
    Evaluator evaluator(lanes, fusion, buffers);
    HoistScalars(fusion, evaluator);
    for_each_tile([&](Value tile) {
      TileContext context{fusion,
                          tiling,
                          lanes,
                          evaluator,
                          {buffers.begin() + parameters, buffers.end()},
                          0,
                          ir.Index(0),
                          ir.Index(tiling.inner)};
      Value line = tile;
      if (tiling.chunks() > 1) {
        line = ir.Binary(BinaryOp::kUDiv, tile, ir.Index(tiling.chunks()));
        context.begin = (tile - line * ir.Index(tiling.chunks())) * ir.Index(tiling.chunk);
        context.end = Min(context.begin + ir.Index(tiling.chunk), context.end);
      }
      context.line = lanes.indices().Variable(line, tiling.outer);
      EmitTile(context);
    });
  };
  target.ArrayKernel(ir, name, static_cast<int>(buffer_count),
                     {tiling.tiles(), tiling.threads, tiling.shared_bytes}, body);
}

}  // namespace thunkrt::codegen
