#include "codegen/tiling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/container/flat_hash_set.h"
#include "codegen/scatter_tiling.h"
#include "codegen/team/tiling.h"
#include "passes/kernel_shape.h"
#include "passes/patterns.h"

namespace thunkrt::codegen {
namespace {

using enum Opcode;

// With shorter runs, gathers in full vectors beat contiguous loads in nearly empty ones.
constexpr int64_t kMinRun = 3;
constexpr int64_t kMaxBandedLength = 192;
constexpr int64_t kMinBandedRows = 64;
// From here on, computing in half-empty vectors costs more than gathering the operands.
constexpr int64_t kMinCostToGather = 60;
constexpr int64_t kMaxGroup = 7;
constexpr int64_t kMaxGroupInstructions = 200;  // The code is repeated for each of a group.
constexpr int64_t kMinGroupedElements = 1024;
constexpr int64_t kColumnTileElements = 256;
constexpr int64_t kTransposeTileLength = 2048;

// Calls `visit` once on each of `roots` and on what it says to descend into.
void Walk(absl::Span<const Instruction* const> roots,
          absl::FunctionRef<bool(const Instruction&)> visit) {
  absl::flat_hash_set<const Instruction*> seen;
  std::vector<const Instruction*> pending(roots.begin(), roots.end());
  while (!pending.empty()) {
    const Instruction* next = pending.back();
    pending.pop_back();
    if (seen.insert(next).second && visit(*next)) {
      pending.insert(pending.end(), next->operands.begin(), next->operands.end());
    }
  }
}

// Whether stepping through dimension `d` of the result steps through the operand in the same way.
bool LeavesDimension(const Instruction& instruction, int64_t d) {
  const Dims& dims = ResultDims(instruction);
  const int64_t rank = std::ssize(dims);
  switch (instruction.opcode) {
    case kIota:
      return d != instruction.index();
    case kTranspose:
      return instruction.dimensions()[d] == d;
    case kConcatenate:
    case kReverse:
      return std::ranges::count(instruction.dimensions(), d) == 0;
    case kPad:
      return instruction.attr<PadAttr>().low[d] == 0 &&
             instruction.operand_shape(0).dims[d] == dims[d];
    case kDynamicSlice:
    case kSlice:
      return instruction.operand_shape(0).dims[d] == dims[d];
    case kReduce: {
      const int64_t input_rank = instruction.operand_shape(0).rank();
      return OtherDims(input_rank, instruction.dimensions())[d] == d + input_rank - rank;
    }
    case kReduceWindow:
      return instruction.attr<Window>()[d] == WindowDim{};
    default:
      return false;
  }
}

struct Run {
  int64_t length = 0;    // 0 is no limit.
  bool descends = true;  // Whether the operands' runs matter too.
};

Run BroadcastRun(const Instruction& broadcast) {
  const Dims& dims = broadcast.dims();
  const Dims sources = WithoutUnitDims(broadcast.dimensions(), dims);
  Dims all = WithoutUnitDims(Sequence(broadcast.shape.rank()), dims);
  const bool last_is_new = std::ranges::count(sources, all.back()) == 0;
  int64_t length = 1;
  for (auto source = sources.rbegin(); !all.empty(); all.pop_back()) {
    const bool goes_on = last_is_new ? std::ranges::count(sources, all.back()) == 0
                                     : source != sources.rend() && *source == all.back();
    if (!goes_on) break;
    if (!last_is_new) ++source;
    length *= dims[all.back()];
  }
  if (length == 1) return {dims[all.back()], false};
  return {all.empty() ? 0 : length, !last_is_new};
}

Run OwnRun(const Instruction& instruction) {
  const Dims& dims = ResultDims(instruction);
  if (Product(dims) == 1) return {0, false};
  if (instruction.opcode == kParameter || KeepsPosition(instruction, std::nullopt)) return {};
  if (instruction.opcode == kBroadcast) return BroadcastRun(instruction);
  int64_t length = 1;
  int64_t d = std::ssize(dims) - 1;
  for (; d >= 0 && (dims[d] == 1 || LeavesDimension(instruction, d)); --d) length *= dims[d];
  return length > 1 ? Run{length, true} : Run{dims[d], false};
}

// With `group` above 1, for lanes that each take that many elements.
int64_t CommonRun(absl::Span<Instruction* const> values, int64_t count, int64_t group) {
  int64_t length = count;
  Walk(values, [&](const Instruction& instruction) {
    Run run = OwnRun(instruction);
    if (group > 1 && run.length == group) {
      const Dims& dims = ResultDims(instruction);
      run = {1, false};
      for (size_t d = dims.size(); d > 0 && run.length <= group; --d) run.length *= dims[d - 1];
    }
    length = std::gcd(length, run.length);
    return run.descends;
  });
  return length;
}

std::optional<Tiling> TileByGroups(const Computation& fusion, int64_t count,
                                   const Target::Traits& traits) {
  const int64_t group = CommonRun(fusion.Results(), count, 1);
  if (group < 2 || group > kMaxGroup || fusion.size() * group > kMaxGroupInstructions ||
      fusion.Results()[0]->shape.is_tuple()) {
    return std::nullopt;
  }
  const int64_t line = CommonRun(fusion.Results(), count, group) / group;
  if (line < traits.vector_lanes) return std::nullopt;
  return Tiling{.outer = count / group / line,
                .inner = line,
                .chunk = traits.tile_elements / 4,
                .group = group};
}

struct Plan {
  Tiling tiling;
  double trips = 1;  // Of the body, for each element of a line.
};

Plan PlanLoop(const Computation& fusion, const Target::Traits& traits) {
  const Instruction& root = *fusion.root();
  std::vector<Instruction*> values = fusion.Results();
  if (root.opcode == kDynamicUpdateSlice) values = {root.operands[1]};
  const int64_t count = Product(ResultDims(*values[0]));
  int64_t line = count;
  if (root.opcode == kDynamicUpdateSlice) {
    // The update is a slice of the result, and its stores are as contiguous as a slice's loads.
    const Instruction written{
        .opcode = kDynamicSlice, .shape = values[0]->shape, .operands = {root.operands[0]}};
    line = std::gcd(line, OwnRun(written).length);
  }
  line = line < kMinRun ? count : ContiguousRun(values, line);
  int64_t trips = 1;
  for (const Instruction* member : fusion.instructions()) trips = std::max(trips, Trips(*member));

  if (trips == 1 && root.opcode != kDynamicUpdateSlice && count >= kMinGroupedElements) {
    if (const std::optional<Tiling> grouped = TileByGroups(fusion, count, traits)) {
      return {*grouped, static_cast<double>(grouped->group)};
    }
    if (5 * line < 3 * RoundUp(line, traits.vector_lanes) &&
        ExpressionCost(*values.back()) >= kMinCostToGather) {
      line = count;
    }
  }
  Tiling tiling{KernelKind::kLoop, count / line, line, traits.tile_elements};
  if (IsLargeColumnReduce(root)) {
    tiling.kind = KernelKind::kColumns;
    tiling.chunk = traits.tile_elements / 2;
  } else if (trips > 16) {
    tiling.chunk = std::min(kColumnTileElements, tiling.chunk);
  }
  return {tiling, static_cast<double>(trips)};
}

Plan PlanKernel(const Computation& fusion, const Target::Traits& traits, int64_t replicas) {
  const Instruction& root = *fusion.root();
  const Dims& dims = ResultDims(*fusion.Results()[0]);
  const int64_t elements = Product(dims);
  const auto whole_lines = [](KernelKind kind, int64_t count, int64_t length) {
    return Tiling{kind, count, length, length};
  };
  if (const std::optional<Rows> rows = KernelShape(fusion).rows()) {
    const bool are_short = rows->length <= kMaxBandedLength && rows->count >= kMinBandedRows;
    const int64_t band = are_short ? traits.vector_lanes : 1;
    Tiling tiling = whole_lines(KernelKind::kRows, CeilDiv(rows->count, band), rows->length);
    tiling.group = band;
    return {tiling, static_cast<double>(band)};
  }
  if (root.opcode == kSort) {
    const int64_t length = dims[root.dimensions()[0]];
    return {whole_lines(KernelKind::kSort, elements / length, length), 64 * std::log2(length + 1)};
  }
  if (root.opcode == kScatter) return {TileScatter(root, replicas), 4};
  if (const std::optional<Scan> scan = AsScan(root)) {
    const int64_t length = dims[scan->dimension];
    const int64_t inner = RowMajorStrides(dims)[scan->dimension];
    return {{KernelKind::kScan, elements / inner / length, inner, kColumnTileElements},
            static_cast<double>(length)};
  }
  if (const Instruction* transpose = FindTiledTranspose(fusion, Platform::kHost)) {
    const auto [turned, to_result] = Simplified(*transpose);
    const int64_t depth = turned[to_result.back()];
    const int64_t lines = elements / depth / turned.back() * CeilDiv(depth, kTransposeTileDepth);
    return {{KernelKind::kTranspose, lines, turned.back(), kTransposeTileLength},
            static_cast<double>(2 * std::min(depth, kTransposeTileDepth))};
  }
  return PlanLoop(fusion, traits);
}

}  // namespace

int64_t ContiguousRun(absl::Span<Instruction* const> values, int64_t count) {
  const int64_t length = CommonRun(values, count, 1);
  return length < kMinRun ? count : length;
}

Dims Seams(const Computation& fusion, int64_t length) {
  // By id: where in a line the member's last dimension starts, if it runs along the line.
  std::vector<std::optional<int64_t>> starts(fusion.size());
  starts[fusion.root()->id] = 0;
  Dims seams = {length};
  for (int id = fusion.size() - 1; id >= 0; --id) {
    const Instruction& member = *fusion.instructions()[id];
    if (!starts[id] || member.operands.empty()) continue;
    const auto place = [&](const Instruction* operand, int64_t start) {
      starts[operand->id] = start;
      seams.insert(seams.end(), {start, start + operand->dims().back()});
    };
    if (member.opcode == kConcatenate && member.dimensions()[0] == member.shape.rank() - 1) {
      int64_t start = *starts[id];
      for (const Instruction* operand : member.operands) {
        place(operand, start);
        start += operand->dims().back();
      }
    } else if (member.opcode == kPad && member.shape.rank() > 0 &&
               member.attr<PadAttr>().interior.back() == 0) {
      place(member.operands[0], *starts[id] + member.attr<PadAttr>().low.back());
    } else if (KeepsPosition(member, std::nullopt)) {
      for (const Instruction* operand : member.operands) starts[operand->id] = starts[id];
    }
  }
  std::erase_if(seams, [&](int64_t seam) { return seam <= 0 || seam > length; });
  std::ranges::sort(seams);
  seams.erase(std::ranges::unique(seams).begin(), seams.end());
  return seams;
}

int64_t ExpressionCost(const Instruction& instruction) {
  int64_t cost = 0;
  Walk({&instruction}, [&](const Instruction& part) {
    if (Product(ResultDims(part)) == 1) return false;
    cost += part.opcode == kParameter ? 1 : ElementCost(part);
    return part.opcode != kReduce || IsShortReduce(part);
  });
  return cost;
}

std::vector<Tiling> ChooseTilings(const Computation& fusion, const Target::Traits& traits,
                                  int64_t replicas) {
  if (traits.platform() == Platform::kCuda) return team::ChooseTilings(fusion, replicas);
  auto [tiling, trips] = PlanKernel(fusion, traits, replicas);
  double cycles = 2.0 * static_cast<double>(fusion.Results().size());
  for (const Instruction* member : fusion.instructions()) {
    if (Product(ResultDims(*member)) > 1) {
      cycles += member->opcode == kParameter ? 2 : ElementCost(*member);
    }
  }
  const auto vectors =
      static_cast<double>(tiling.outer * CeilDiv(tiling.inner, traits.vector_lanes));
  tiling.nanoseconds = static_cast<int64_t>(
      std::min(5 + vectors * trips * cycles / 4 + 2 * static_cast<double>(tiling.outer), 1e12));
  return {tiling};
}

}  // namespace thunkrt::codegen
