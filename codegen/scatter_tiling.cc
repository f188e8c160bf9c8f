#include "codegen/scatter_tiling.h"

#include <algorithm>
#include <bit>

#include "passes/kernel_shape.h"
#include "passes/patterns.h"

namespace thunkrt::codegen {
namespace {

// With fewer updates, lanes across the window serve better than a tile for each of its rows.
constexpr int64_t kMinListedUpdates = 8;

// Owners pay only for long windows, since each goes through all the starts and skips ahead.
constexpr int64_t kWindowBytesPerOwner = 512;
constexpr int64_t kMinOwnedUpdateBytes = 256 << 10;
constexpr int64_t kMaxOwners = 16;
// A page, so that one owner's prefetcher leaves the others' lines alone.
constexpr int64_t kStretchBytes = 4096;

int64_t ListedUpdates(const Instruction& scatter) {
  return Product(Pick(scatter.operands.back()->dims(), RolesOfUpdateDims(scatter).listing));
}

}  // namespace

Dims IndependentDims(const Instruction& scatter, Platform platform) {
  const auto& attr = scatter.attr<IndexingAttr>();
  Dims independent = RolesOfUpdateDims(scatter).batching;
  if (platform != Platform::kHost || attr.index_map.empty() ||
      ListedUpdates(scatter) < kMinListedUpdates) {
    return independent;
  }
  const Dims spanned =
      OtherDims(std::ssize(ResultDims(scatter)), attr.collapsed_dims, attr.operand_batching);
  for (size_t i = 0; i < spanned.size() && spanned[i] < std::ranges::min(attr.index_map); ++i) {
    independent.push_back(attr.window_dims[i]);
  }
  return independent;
}

Tiling TileScatter(const Instruction& scatter, int64_t replicas) {
  const Shape& updates = scatter.operands.back()->shape;
  const Dims& scattered = scatter.attr<IndexingAttr>().index_map;
  const Dims& dims = ResultDims(scatter);
  Tiling tiling{KernelKind::kScatter,
                Product(Pick(updates.dims, IndependentDims(scatter, Platform::kHost)))};
  const int64_t wanted =
      std::min(updates.byte_size() / ListedUpdates(scatter) / kWindowBytesPerOwner, kMaxOwners);
  if (tiling.outer == 1 && replicas == 1 && wanted > 1 && !scattered.empty() &&
      ScatterWindow(scatter)[scattered[0]] == 1 && updates.byte_size() >= kMinOwnedUpdateBytes) {
    const int64_t place_bytes = RowMajorStrides(dims)[scattered[0]] * ByteWidth(updates.type);
    tiling.group =
        static_cast<int64_t>(std::bit_ceil<uint64_t>(CeilDiv(kStretchBytes, place_bytes)));
    tiling.outer = static_cast<int64_t>(
        std::bit_floor<uint64_t>(std::min(wanted, CeilDiv(dims[scattered[0]], tiling.group))));
  }
  tiling.inner = tiling.chunk = CeilDiv(updates.element_count(), tiling.outer);
  return tiling;
}

}  // namespace thunkrt::codegen
