// The host's plain kernel: lanes walk along a line of the results, or of an update in place.
#include <algorithm>
#include <bit>

#include "codegen/array_kernel.h"
#include "codegen/elements.h"
#include "codegen/elementwise.h"
#include "passes/kernel_shape.h"
#include "passes/patterns.h"

namespace thunkrt::codegen {
namespace {

using enum Opcode;

// Code that follows a concatenation is repeated for each piece, up to this many instructions.
constexpr int64_t kMaxRepeatedInstructions = 200;
constexpr int kMaxInstructionsAroundSums = 24;

// Several sums side by side hide the latency of one, even if many of their lanes idle. The code
// grows with that, so it must be small.
bool WaitsForItsSums(const Computation& fusion) {
  bool found = false;
  for (const Instruction* member : fusion.instructions()) {
    if (member->opcode != kReduce || IsShortReduce(*member)) continue;
    if (member->shape.is_tuple() || ExpressionCost(*member->operands[0]) > 4) return false;
    found = true;
  }
  return found && (fusion.root()->opcode == kReduce || fusion.size() <= kMaxInstructionsAroundSums);
}

// As LaneBuilder::WidthFor() counts them: for elements of 32 bits.
int Registers(const TileContext& tile) {
  const Instruction& root = *tile.fusion.root();
  if (root.opcode == kReduce && !IsShortReduce(root)) return 1;
  int widest = 1;
  int64_t cost = 0;
  for (const Instruction* member : tile.fusion.instructions()) {
    if (member->opcode == kTuple || Product(ResultDims(*member)) == 1) continue;
    if (member->shape.is_tuple()) return 1;
    widest = std::max(widest, BitWidth(RegisterType(member->type())) / 8);
    cost += ElementCost(*member);
  }
  return tile.Interleaves(cost) ? std::min(16 / widest, 4) : std::max(4 / widest, 1);
}

int64_t ElementCount(const Tiling& tiling) { return tiling.outer * tiling.inner * tiling.group; }

void EmitUpdate(const TileContext& tile) {
  const Instruction& update = *tile.fusion.root()->operands[1];
  const Index start = tile.UpdateStart();
  tile.ForLanes(tile.lanes.WidthFor(tile.tiling.inner), [&](const Affine& column) {
    const Affine position = tile.line * tile.tiling.inner + column;
    tile.StoreUpdate(tile.evaluator.AtPosition(update, position), start, position);
  });
}

void EmitGroups(const TileContext& tile) {
  const std::vector<Instruction*> results = tile.fusion.Results();
  const int64_t group = tile.tiling.group;
  tile.ForLanes(tile.lanes.WidthFor(tile.tiling.inner), [&](const Affine& column) {
    const Affine position = tile.line * tile.tiling.inner + column;
    std::vector<Values> groups(results.size());
    for (int64_t member = 0; member < group; ++member) {
      const std::vector<Values> values =
          tile.ResultsAt(ElementCount(tile.tiling), position * group + member);
      for (size_t i = 0; i < results.size(); ++i) groups[i] = Concatenate(groups[i], values[i]);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      tile.lanes.Store(groups[i], tile.results[i], results[i]->type(), position);
    }
  });
}

}  // namespace

void EmitLoopTile(const TileContext& tile) {
  if (tile.fusion.root()->opcode == kDynamicUpdateSlice) return EmitUpdate(tile);
  if (tile.tiling.group > 1) return EmitGroups(tile);
  LaneBuilder& lanes = tile.lanes;
  const int64_t length = tile.tiling.inner;
  const auto width_for = [&, registers = Registers(tile)](int64_t size) {
    if (!WaitsForItsSums(tile.fusion)) return lanes.WidthFor(size, registers);
    return lanes.WidthFor(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size))), 4);
  };
  const auto emit_at = [&](const Affine& column) {
    const Affine position = tile.line * length + column;
    tile.StoreResults(tile.ResultsAt(ElementCount(tile.tiling), position), position);
  };
  // With a loop for each piece of a line, no lane has to ask which piece it is in.
  const Dims seams = Seams(tile.fusion, length);
  const bool is_small = tile.fusion.root()->opcode == kConcatenate ||
                        std::ssize(seams) * tile.fusion.size() <= kMaxRepeatedInstructions;
  if (!lanes.peels() || tile.tiling.chunks() > 1 || !is_small) {
    return tile.ForLanes(width_for(length), emit_at);
  }
  int64_t start = 0;
  for (const int64_t end : seams) {
    const int64_t size = end - start;
    lanes.ForLanes(lanes.ir().Index(0), lanes.ir().Index(size), size, width_for(size), {},
                   [&](const Affine& column, const Values&) {
                     emit_at(column + start);
                     return Values{};
                   });
    start = end;
  }
}

}  // namespace thunkrt::codegen
