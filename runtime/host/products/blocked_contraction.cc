#include "runtime/host/products/blocked_contraction.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/arithmetic.h"
#include "runtime/host/products/block_product.h"
#include "runtime/host/products/blocking.h"
#include "runtime/host/products/scratch_buffer.h"

namespace thunkrt {
namespace {

using enum Contraction::Array;
using enum Contraction::Role;
using Loop = Contraction::Loop;

// A loop that has several blocks.
struct OuterLoop {
  size_t index = 0;
  Loop loop;
  int64_t blocks = 0;
  int64_t last_extent = 0;                      // Of its role, in its last block.
  std::array<int64_t, kArrayCount> steps = {};  // In bytes, from block to block.
};

struct Place {
  std::array<int64_t, kArrayCount> offsets = {};
  std::array<int64_t, kBatch + 1> extents = {};  // By role.
};

std::unique_ptr<BlockProduct> PlanBlock(const Contraction& contraction) {
  if (contraction.method == Contraction::Method::kDots) return PlanDots(contraction);
  if (contraction.method == Contraction::Method::kAcrossBatch) return PlanAcrossBatch(contraction);
  return PlanPanels(contraction);
}

class BlockedContraction final : public LibraryCall {
 public:
  explicit BlockedContraction(Contraction contraction)
      : contraction_(std::move(contraction)),
        product_(PlanBlock(contraction_)),
        scratch_bytes_(product_->scratch_bytes()),
        fetches_next_(product_->fetches_next()),
        tiles_(contraction_.Tiles()),
        nanoseconds_(Nanoseconds(contraction_)) {
    PlanLoops();
  }

  int64_t tiles() const override { return tiles_; }
  int64_t nanoseconds() const override { return nanoseconds_; }

  void Run(void* const* buffers, int64_t begin, int64_t end) const override {
    Block block;
    if (scratch_bytes_ > 0) {
      thread_local ScratchBuffer scratch;
      block.scratch = scratch.Reserve(scratch_bytes_);
    }
    absl::InlinedVector<int64_t, 12> starts;
    if (contraction_.first_operand_source) starts.resize(contraction_.loops.size());
    for (int64_t tile = begin; tile < end; ++tile) {
      RunTile(buffers, tile, absl::MakeSpan(starts), block);
    }
  }

 private:
  void PlanLoops() {
    for (const Contraction::Array array : {kLhs, kRhs, kOut}) {
      origin_.offsets[array] = contraction_.offsets[array] * ByteWidth(contraction_.TypeOf(array));
    }
    for (const Contraction::Role role : {kRow, kColumn, kDepth, kBatch}) {
      origin_.extents[role] = std::min(contraction_.BlockExtent(role), contraction_.Extent(role));
    }
    for (size_t i = contraction_.loops.size(); i-- > 0;) {
      const Loop& loop = contraction_.loops[i];
      OuterLoop outer{i, loop, CeilDiv(loop.size, loop.block)};
      if (outer.blocks <= 1 || (loop.role == kDepth && origin_.extents[kDepth] == 0)) continue;
      outer.last_extent = contraction_.LastBlockExtent(loop.role);
      for (const Contraction::Array array : {kLhs, kRhs, kOut}) {
        outer.steps[array] =
            loop.block * loop.strides[array] * ByteWidth(contraction_.TypeOf(array));
      }
      if (loop.role == kDepth) steps_ *= outer.blocks;
      (loop.role == kDepth ? step_loops_ : tile_loops_).push_back(outer);
    }
    // Tiles follow the result's order, but those that share a copy of the rhs follow one another.
    const bool shares_rhs = contraction_.method == Contraction::Method::kPanels &&
                            ChooseCopies(contraction_, contraction_.Kernels()).rhs;
    std::ranges::sort(tile_loops_, {}, [&](const OuterLoop& outer) {
      return std::pair(shares_rhs && outer.loop.role != kRow, outer.steps[kOut]);
    });
  }

  // Moves `place` to the block that `number` stands for. After the last comes the first.
  static void Advance(const std::vector<OuterLoop>& loops, int64_t number, Place& place,
                      absl::Span<int64_t> starts = {}) {
    for (const OuterLoop& outer : loops) {
      const int64_t index = number < outer.blocks ? number : number % outer.blocks;
      number = number < outer.blocks ? 0 : number / outer.blocks;
      for (const int array : {kLhs, kRhs, kOut}) place.offsets[array] += index * outer.steps[array];
      if (outer.loop.block > 1 && index + 1 == outer.blocks) {
        place.extents[outer.loop.role] = outer.last_extent;
      }
      if (!starts.empty()) starts[outer.index] = index * outer.loop.block;
    }
  }

  Place PlaceAfter(const Place& tile, int64_t number, int64_t step) const {
    const bool is_last = step + 1 == steps_;
    Place next = is_last ? origin_ : tile;
    Advance(is_last ? tile_loops_ : step_loops_, is_last ? number + 1 : step + 1, next);
    return next;
  }

  // `block` is the one that this thread ran last. `starts` is empty without a BlockSource.
  void RunTile(void* const* buffers, int64_t number, absl::Span<int64_t> starts,
               Block& block) const {
    const int first = contraction_.first_operand;
    const Contraction::BlockSource* const source = contraction_.first_operand_source.get();
    Place tile = origin_;
    Advance(tile_loops_, number, tile, starts);
    const auto* const first_buffer = static_cast<const std::byte*>(buffers[0]);
    const std::byte* base = first_buffer;  // Of the first operand, at the offset `base_offset`.
    int64_t base_offset = 0;
    for (int64_t step = 0; step < steps_; ++step) {
      Place place = tile;
      Advance(step_loops_, step, place, starts);
      if (source != nullptr && (step == 0 || !source->covers_depth())) {
        base = source->Block(first_buffer, starts);
        base_offset = place.offsets[first];
      }
      const std::byte* lhs = base + (place.offsets[first] - base_offset);
      const std::byte* rhs = static_cast<const std::byte*>(buffers[1]) + place.offsets[1 - first];
      if (first == kRhs) std::swap(lhs, rhs);
      block.repeats_rhs = steps_ == 1 && (source == nullptr || first == kLhs) && rhs == block.rhs &&
                          place.extents[kColumn] == block.extents[kColumn];
      block.lhs = lhs;
      block.rhs = rhs;
      block.out = static_cast<std::byte*>(buffers[2]) + place.offsets[kOut];
      block.extents = place.extents;
      block.starts_depth = step == 0;
      block.ends_depth = step + 1 == steps_;
      if (fetches_next_) {
        const Place next = PlaceAfter(tile, number, step);
        const auto moved = [&](const std::byte* now, Contraction::Array array) {
          const int64_t distance = next.offsets[array] - place.offsets[array];
          return distance == 0 ? nullptr : now + distance;
        };
        block.next_lhs = moved(lhs, kLhs);
        block.next_rhs = moved(rhs, kRhs);
      }
      product_->Run(block);
    }
  }

  const Contraction contraction_;
  const std::unique_ptr<BlockProduct> product_;
  const int64_t scratch_bytes_;
  const bool fetches_next_;
  const int64_t tiles_;
  const int64_t nanoseconds_;

  Place origin_;
  std::vector<OuterLoop> tile_loops_;  // Innermost first.
  std::vector<OuterLoop> step_loops_;
  int64_t steps_ = 1;  // Blocks along the depth.
};

}  // namespace

std::unique_ptr<LibraryCall> PrepareContraction(Contraction contraction) {
  return std::make_unique<BlockedContraction>(std::move(contraction));
}

}  // namespace thunkrt
