// The loops of each kind of array kernel.
#pragma once

#include "codegen/evaluator.h"
#include "codegen/tiling.h"

namespace thunkrt::codegen {

void EmitArrayKernel(Ir& ir, const Target& target, absl::string_view name,
                     const Computation& fusion, const Tiling& tiling);

// What the emitter of one tile has to hand.
struct TileContext {
  const Computation& fusion;
  const Tiling& tiling;
  LaneBuilder& lanes;
  Evaluator& evaluator;
  Values results;  // Their buffers, then the workspace.
  Affine line;     // Below tiling.outer.
  Value begin;     // The tile's part of the line.
  Value end;

  // Whether to compute several vectors of an expression of this cost side by side.
  bool Interleaves(int64_t cost) const;
  // Deals that part out to lanes.
  void ForLanes(int width, absl::FunctionRef<void(const Affine&)> body) const;
  // Stores `components`, which are those of all the results of `instruction`, from result `first`
  // on.
  void Store(const Instruction& instruction, const Values& components, const Affine& position,
             size_t first = 0) const;

  // An entry for each result, which is empty unless that has `count` elements. A result may
  // overwrite an operand, so all are computed before any is stored.
  std::vector<Values> ResultsAt(int64_t count, const Affine& position) const;
  void StoreResults(const std::vector<Values>& values, const Affine& position) const;

  // For a dynamic-update-slice: where the update goes, and the store of its element at `position`.
  Index UpdateStart() const;
  void StoreUpdate(const Values& element, const Index& start, const Affine& position) const;

  // Computes, in order, what has one value for `row`. `fold` does the reductions that CanReorder().
  void FixRowValues(const Affine& row, absl::FunctionRef<Values(const Instruction&)> fold) const;
};

void EmitLoopTile(const TileContext& tile);
void EmitRowTile(const TileContext& tile);
void EmitColumnTile(const TileContext& tile);
void EmitTransposeTile(const TileContext& tile);
void EmitScatterTile(const TileContext& tile);
void EmitSortTile(const TileContext& tile);

}  // namespace thunkrt::codegen
