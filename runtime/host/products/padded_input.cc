#include "runtime/host/products/padded_input.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "runtime/host/products/scratch_buffer.h"
#include "runtime/host/products/strided_copy.h"

namespace thunkrt {
namespace {

// Of a part that serves the whole depth. It should stay in the second-level cache.
constexpr int64_t kMaxDeepPartBytes = int64_t{512} << 10;

// How far the loops reach in each dimension, if each takes `trips` steps.
Dims Reach(const InputWalk& walk, const Contraction& contraction, const auto& trips) {
  Dims extents(walk.dims.size(), 1);
  for (size_t i = 0; i < walk.steps.size(); ++i) {
    extents[walk.steps[i].dim] += (trips(contraction.loops[i]) - 1) * walk.steps[i].distance;
  }
  return extents;
}

class PaddedInput final : public Contraction::BlockSource {
 public:
  PaddedInput(InputWalk walk, Dims extents, int64_t width, bool covers_depth)
      : walk_(std::move(walk)),
        extents_(std::move(extents)),
        input_strides_(RowMajorStrides(walk_.dims)),
        part_strides_(RowMajorStrides(extents_)),
        width_(width),
        covers_depth_(covers_depth) {}

  bool covers_depth() const override { return covers_depth_; }

  const std::byte* Block(const std::byte* input, absl::Span<const int64_t> starts) const override {
    thread_local ScratchBuffer scratch;
    const int64_t bytes = Product(extents_) * width_;
    std::byte* const part = scratch.Reserve(bytes);
    std::memset(part, 0, bytes);
    StridedCopy::Axes axes;
    std::byte* destination = part;
    for (int64_t d = 0; d < std::ssize(extents_); ++d) {
      int64_t low = walk_.origin[d];
      for (size_t i = 0; i < starts.size(); ++i) {
        if (walk_.steps[i].dim == d) low += starts[i] * walk_.steps[i].distance;
      }
      const int64_t first = std::max<int64_t>(low, 0);
      const int64_t count = std::min(low + extents_[d], walk_.dims[d]) - first;
      if (count <= 0) return part;
      input += first * input_strides_[d] * width_;
      destination += (first - low) * part_strides_[d] * width_;
      axes.push_back({count, input_strides_[d] * width_, part_strides_[d] * width_});
    }
    axes.push_back({width_, 1, 1});
    StridedCopy(axes).Run(input, destination);
    return part;
  }

 private:
  const InputWalk walk_;
  const Dims extents_;  // Of the part.
  const Dims input_strides_;
  const Dims part_strides_;
  const int64_t width_;
  const bool covers_depth_;
};

}  // namespace

bool InputWalk::StaysInside(const Contraction& contraction) const {
  const Dims reach = Reach(*this, contraction, [](const auto& loop) { return loop.size; });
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
  Dims extents = Reach(walk, contraction, [](const Contraction::Loop& loop) {
    return loop.role == Contraction::kDepth ? loop.size : loop.block;
  });
  const bool covers_depth = Product(extents) * width <= kMaxDeepPartBytes;
  if (!covers_depth) {
    extents = Reach(walk, contraction, [](const Contraction::Loop& loop) { return loop.block; });
  }
  walk.SetStrides(extents, contraction);
  contraction.first_operand_source =
      std::make_shared<PaddedInput>(walk, std::move(extents), width, covers_depth);
}

}  // namespace thunkrt
