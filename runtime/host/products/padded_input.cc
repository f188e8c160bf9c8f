#include "runtime/host/products/padded_input.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "base/arithmetic.h"
#include "runtime/host/products/scratch_buffer.h"
#include "runtime/host/products/strided_copy.h"

namespace thunkrt {
namespace {

using Loop = Contraction::Loop;

// Of a part that serves the whole depth. It should stay in the second-level cache.
constexpr int64_t kMaxDeepPartBytes = int64_t{512} << 10;

// Starting the copy of a box takes about as long as moving this much.
constexpr int64_t kBoxCostBytes = 4 << 10;

// For each loop, what `count` says of it.
Dims Trips(const Contraction& contraction, const auto& count) {
  Dims trips(contraction.loops.size());
  std::ranges::transform(contraction.loops, trips.begin(), count);
  return trips;
}

// How far the loops reach in each dimension.
Dims Reach(const InputWalk& walk, const Dims& trips) {
  Dims extents(walk.dims.size(), 1);
  for (size_t i = 0; i < trips.size(); ++i) {
    extents[walk.steps[i].dim] += (trips[i] - 1) * walk.steps[i].distance;
  }
  return extents;
}

// What a block reads of the input. That is one box, unless a loop *leaps* over much that nothing
// reads, as the taps of a widely dilated window do. Then each of its trips has a box of its own.
struct Part {
  struct Leap {
    size_t loop = 0;
    int64_t trips = 0;
    int64_t stride = 0;  // In elements of the part.
  };

  Dims box;
  std::vector<Leap> leaps;  // Innermost first.
  int64_t elements = 0;
};

Part PlanPart(const InputWalk& walk, const Contraction& contraction, const Dims& trips,
              int64_t width) {
  Part part{.box = Reach(walk, trips)};
  for (size_t i = trips.size(); i-- > 0;) {
    Dims smaller = part.box;
    smaller[walk.steps[i].dim] -= (trips[i] - 1) * walk.steps[i].distance;
    // Rows must end the depth's contiguous runs whether they leap or not: the workers decide that,
    // and Method::kDots sums by those runs.
    if (contraction.loops[i].role == Contraction::kRow) ++smaller[walk.steps[i].dim];
    if (Product(part.box) / trips[i] * width > 2 * Product(smaller) * width + kBoxCostBytes) {
      part.box = std::move(smaller);
      part.leaps.push_back({i, trips[i]});
    }
  }
  part.elements = Product(part.box);
  for (Part::Leap& leap : part.leaps) {
    leap.stride = std::exchange(part.elements, part.elements * leap.trips);
  }
  return part;
}

class PaddedInput final : public Contraction::BlockSource {
 public:
  PaddedInput(InputWalk walk, Part part, int64_t width, bool covers_depth)
      : walk_(std::move(walk)),
        part_(std::move(part)),
        input_strides_(RowMajorStrides(walk_.dims)),
        box_strides_(RowMajorStrides(part_.box)),
        width_(width),
        covers_depth_(covers_depth) {}

  bool covers_depth() const override { return covers_depth_; }

  const std::byte* Block(const std::byte* input, absl::Span<const int64_t> starts) const override {
    thread_local ScratchBuffer scratch;
    std::byte* const copy = scratch.Reserve(part_.elements * width_);
    std::memset(copy, 0, part_.elements * width_);
    Corner first(walk_.origin.begin(), walk_.origin.end());
    for (size_t loop = 0; loop < starts.size(); ++loop) Move(first, loop, starts[loop]);
    for (int64_t at = 0; at < part_.elements; at += Product(part_.box)) {
      Corner corner = first;
      for (const auto [loop, trips, stride] : part_.leaps) Move(corner, loop, at / stride % trips);
      CopyBox(corner, input, copy + at * width_);
    }
    return copy;
  }

 private:
  using Corner = absl::InlinedVector<int64_t, 6>;  // A box's first index in the input.

  void Move(Corner& corner, size_t loop, int64_t trips) const {
    corner[walk_.steps[loop].dim] += trips * walk_.steps[loop].distance;
  }

  // Leaves out what lies beyond the input's edges.
  void CopyBox(const Corner& corner, const std::byte* input, std::byte* box) const {
    StridedCopy::Axes axes;
    for (size_t d = 0; d < corner.size(); ++d) {
      const int64_t first = std::max<int64_t>(corner[d], 0);
      const int64_t count = std::min(corner[d] + part_.box[d], walk_.dims[d]) - first;
      if (count <= 0) return;
      input += first * input_strides_[d] * width_;
      box += (first - corner[d]) * box_strides_[d] * width_;
      axes.push_back({count, input_strides_[d] * width_, box_strides_[d] * width_});
    }
    axes.push_back({width_, 1, 1});
    StridedCopy(axes).Run(input, box);
  }

  const InputWalk walk_;
  const Part part_;
  const Dims input_strides_;
  const Dims box_strides_;
  const int64_t width_;
  const bool covers_depth_;
};

}  // namespace

bool InputWalk::StaysInside(const Contraction& contraction) const {
  const Dims reach = Reach(*this, Trips(contraction, &Loop::size));
  for (size_t d = 0; d < dims.size(); ++d) {
    if (origin[d] < 0 || origin[d] + reach[d] > dims[d]) return false;
  }
  return true;
}

void InputWalk::SetStrides(const Dims& extents, Contraction& contraction) const {
  const Dims strides = RowMajorStrides(extents);
  for (size_t i = 0; i < steps.size(); ++i) {
    contraction.loops[i].strides[contraction.first_operand] =
        steps[i].distance * strides[steps[i].dim];
  }
}

void ReadWithPadding(const InputWalk& walk, Contraction& contraction) {
  const int64_t width = ByteWidth(contraction.TypeOf(contraction.first_operand));
  const Dims deep_trips = Trips(contraction, [](const Loop& loop) {
    return loop.role == Contraction::kDepth ? loop.size : loop.block;
  });
  Part part = PlanPart(walk, contraction, deep_trips, width);
  const bool covers_depth = part.elements * width <= kMaxDeepPartBytes;
  if (!covers_depth) part = PlanPart(walk, contraction, Trips(contraction, &Loop::block), width);
  walk.SetStrides(part.box, contraction);
  for (const Part::Leap& leap : part.leaps) {
    contraction.loops[leap.loop].strides[contraction.first_operand] = leap.stride;
  }
  contraction.first_operand_source =
      std::make_shared<PaddedInput>(walk, std::move(part), width, covers_depth);
}

}  // namespace thunkrt
