#include "passes/kernel_shape.h"

#include <algorithm>

#include "passes/patterns.h"

namespace thunkrt {
namespace {

using enum Opcode;

constexpr int64_t kMinTransposeSide = 8;
constexpr int64_t kMinRowLength = 8;
// Up to here, going through a scatter's updates in turn is quicker than sorting them.
constexpr int64_t kMaxUnsortedUpdates = 8;

// Whether, unit dimensions aside, `dimensions` are the leading ones of `dims`, in order.
bool AreLeading(const Dims& dimensions, const Dims& dims) {
  const Dims leading = WithoutUnitDims(dimensions, dims);
  const Dims all = WithoutUnitDims(Sequence(std::ssize(dims)), dims);
  return std::equal(leading.begin(), leading.end(), all.begin());
}

}  // namespace

std::optional<Rows> ReducedRows(const Instruction& instruction) {
  if (instruction.opcode != kReduce) return std::nullopt;
  const Shape& input = instruction.operand_shape(0);
  const int64_t length = Product(Pick(input.dims, instruction.dimensions()));
  if (length == 1 || !AreLeading(OtherDims(input.rank(), instruction.dimensions()), input.dims)) {
    return std::nullopt;
  }
  const Rows rows{input.element_count() / length, length};
  // Many short rows fill vectors better with a lane for each.
  if (rows.length < kMinRowLength && rows.count > kMinRowLength) return std::nullopt;
  return rows;
}

bool KeepsPosition(const Instruction& instruction, const std::optional<Rows>& rows) {
  switch (instruction.opcode) {
    case kBitcastConvert:
    case kReshape:
    case kTuple:
      return true;
    case kBroadcast:
      return rows && instruction.operand_shape(0).element_count() == rows->count &&
             instruction.shape.element_count() == rows->count * rows->length &&
             AreLeading(instruction.dimensions(), instruction.dims());
    case kReduce:
      return rows && ReducedRows(instruction) == rows;
    default:
      return IsElementwise(instruction.opcode);
  }
}

std::optional<Scan> AsScan(const Instruction& instruction) {
  if (instruction.opcode != kReduceWindow) return std::nullopt;
  const auto& window = instruction.attr<Window>();
  std::optional<Scan> scan;
  for (int64_t d = 0; d < std::ssize(window); ++d) {
    if (window[d] == WindowDim{}) continue;
    const int64_t size = instruction.operand_shape(0).dims[d];
    const bool forward = window[d] == WindowDim{.size = size, .pad_low = size - 1};
    const bool backward = window[d] == WindowDim{.size = size, .pad_high = size - 1};
    if (scan || !(forward || backward)) return std::nullopt;
    scan = Scan{d, backward};
  }
  return scan;
}

bool CanScanInParts(const Instruction& scan) {
  return SimpleReducer(*scan.callees[0]) && CanReorder(scan);
}

bool IsTiledTranspose(const Instruction& instruction, Platform platform) {
  if (instruction.opcode != kTranspose || instruction.shape.element_count() < 4096 ||
      instruction.dimensions().back() == instruction.shape.rank() - 1) {
    return false;
  }
  const auto [dims, to_result] = Simplified(instruction);
  const int64_t depth = dims[to_result.back()];
  if (dims.back() < kMinTransposeSide) return false;
  // Smaller matrices would leave most of a team idle, and the cache gathers them well enough.
  if (platform == Platform::kCuda) return depth > 1 && depth * dims.back() >= 512;
  return depth >= kMinTransposeSide && !IsComplex(instruction.type());
}

const Instruction* FindTiledTranspose(const Computation& fusion, Platform platform) {
  for (const Instruction* member : fusion.instructions()) {
    if (IsTiledTranspose(*member, platform)) return member;
  }
  return nullptr;
}

SimpleTranspose Simplified(const Instruction& transpose) {
  const Dims& permutation = transpose.dimensions();
  SimpleTranspose simple;
  Dims sources;
  for (size_t d = 0; d < permutation.size(); ++d) {
    if (d == 0 || permutation[d] != permutation[d - 1] + 1) {
      simple.dims.push_back(1);
      sources.push_back(permutation[d]);
    }
    simple.dims.back() *= transpose.dims()[d];
  }
  simple.to_result = Sequence(std::ssize(sources));
  std::ranges::sort(simple.to_result, {}, [&](int64_t d) { return sources[d]; });
  return simple;
}

Dims ScatterWindow(const Instruction& scatter) {
  const auto& attr = scatter.attr<IndexingAttr>();
  Dims window(ResultDims(scatter).size(), 1);
  const Dims spanned = OtherDims(std::ssize(window), attr.collapsed_dims, attr.operand_batching);
  for (size_t i = 0; i < spanned.size(); ++i) {
    window[spanned[i]] = scatter.operands.back()->dims()[attr.window_dims[i]];
  }
  return window;
}

UpdateDimRoles RolesOfUpdateDims(const Instruction& scatter) {
  const auto& attr = scatter.attr<IndexingAttr>();
  const int64_t rank = scatter.operands.back()->shape.rank();
  const Dims outside = OtherDims(rank, attr.window_dims);
  UpdateDimRoles roles;
  for (int64_t d : attr.indices_batching) {
    roles.batching.push_back(outside[d > attr.index_vector_dim ? d - 1 : d]);
  }
  roles.listing = OtherDims(rank, attr.window_dims, roles.batching);
  return roles;
}

ScatterOrder OrderOf(const Instruction& scatter, Platform platform) {
  if (platform == Platform::kHost) return ScatterOrder::kWindowByWindow;
  const Dims& scattered = scatter.attr<IndexingAttr>().index_map;
  const Dims window = ScatterWindow(scatter);
  const int64_t updates =
      Product(Pick(scatter.operands.back()->dims(), RolesOfUpdateDims(scatter).listing));
  const std::optional<Opcode> simple = SimpleReducer(*scatter.callees[0]);
  if (updates > 1 && simple && simple != kMultiply && IsInteger(scatter.type()) &&
      ByteWidth(scatter.type()) >= 4) {
    return ScatterOrder::kAtomic;
  }
  const bool may_overlap = std::ranges::any_of(
      scattered, [&](int64_t d) { return window[d] > 1 && window[d] < ResultDims(scatter)[d]; });
  if (may_overlap && updates > 1) return ScatterOrder::kWindowByWindow;
  return updates > kMaxUnsortedUpdates && !scattered.empty() ? ScatterOrder::kRunByRun
                                                             : ScatterOrder::kElementByElement;
}

bool IsLargeColumnReduce(const Instruction& instruction) {
  if (instruction.opcode != kReduce || instruction.shape.is_tuple() || ReducedRows(instruction)) {
    return false;
  }
  const int64_t elements = instruction.operand_shape(0).element_count();
  return elements >= 1 << 15 && elements >= 32 * instruction.shape.element_count();
}

bool IsShortReduce(const Instruction& instruction) {
  return instruction.opcode == kReduce && instruction.shape.is_array() &&
         Trips(instruction) < kMinRowLength && !ReducedRows(instruction);
}

size_t InPlaceOperandCount(const Instruction& instruction) {
  if (instruction.opcode == kScatter) return instruction.operands.size() / 2;
  return instruction.opcode == kDynamicUpdateSlice ? 1 : 0;
}

bool WritesOneElement(const Instruction& instruction) {
  return instruction.opcode == kDynamicUpdateSlice &&
         instruction.operand_shape(1).element_count() == 1;
}

bool StandsAlone(const Instruction& instruction, Platform platform) {
  return InPlaceOperandCount(instruction) > 0 || instruction.opcode == kSort ||
         (instruction.shape.is_tuple() && instruction.opcode != kTuple) || AsScan(instruction) ||
         (platform == Platform::kHost && IsLargeColumnReduce(instruction));
}

KernelShape::KernelShape(const Computation& fusion)
    : fusion_(fusion), aligned_(fusion.size(), true) {
  for (const Instruction* member : fusion.instructions()) {
    if (!rows_) rows_ = ReducedRows(*member);
  }
  for (int id = fusion.size() - 1; id >= 0; --id) {
    const Instruction& member = *fusion.instructions()[id];
    const bool keeps = aligned_[id] && KeepsPosition(member, rows_);
    for (size_t i = 0; i < member.operands.size(); ++i) {
      const bool is_init = member.opcode == kReduce && i >= member.operands.size() / 2;
      if (!keeps || is_init) aligned_[member.operands[i]->id] = false;
    }
  }
  if (fusion.root()->opcode == kSort) {
    // A merge sort goes back and forth between two arrays of positions.
    workspace_bytes_ = fusion.root()->operand_shape(0).element_count() * 2 * sizeof(int64_t);
  }
}

std::vector<const Instruction*> KernelShape::AlignedParameters(int64_t count) const {
  std::vector<const Instruction*> found;
  for (const Instruction* parameter : fusion_.parameters()) {
    if (IsAligned(*parameter) && parameter->shape.element_count() == count) {
      found.push_back(parameter);
    }
  }
  return found;
}

}  // namespace thunkrt
