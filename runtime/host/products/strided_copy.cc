#include "runtime/host/products/strided_copy.h"

#include <cstring>
#include <utility>

namespace thunkrt {
namespace {

using Axis = StridedCopy::Axis;

constexpr int64_t kShortAxis = 8;
constexpr int64_t kMinMemcpyBytes = 256;

// Runs are often too short to pay for a call of memcpy, so they move in pieces of a fixed width,
// of which the last may overlap the one before.
template <int64_t kWidth>
void CopyShortRuns(const Axis axis, int64_t length, const std::byte* source,
                   std::byte* destination) {
  if constexpr (kWidth > 1) {
    if (length < kWidth) return CopyShortRuns<kWidth / 2>(axis, length, source, destination);
  }
  const int64_t last = length - kWidth;
  for (int64_t i = 0; i < axis.size; ++i) {
    const std::byte* from = source + i * axis.source_stride;
    std::byte* to = destination + i * axis.destination_stride;
#pragma clang loop unroll(disable) vectorize(disable)
    for (int64_t j = 0; j < last; j += kWidth) std::memcpy(to + j, from + j, kWidth);
    std::memcpy(to + last, from + last, kWidth);
  }
}

void CopyBox(absl::Span<const Axis> axes, int64_t length, const std::byte* source,
             std::byte* destination) {
  if (axes.empty()) {
    std::memcpy(destination, source, length);
  } else if (axes.size() == 1 && length < kMinMemcpyBytes) {
    CopyShortRuns<32>(axes[0], length, source, destination);
  } else {
    for (int64_t i = 0; i < axes[0].size; ++i) {
      CopyBox(axes.subspan(1), length, source + i * axes[0].source_stride,
              destination + i * axes[0].destination_stride);
    }
  }
}

}  // namespace

StridedCopy::StridedCopy(absl::Span<const Axis> axes) {
  for (const Axis& axis : axes) {
    if (axis.size == 1) continue;
    if (!axes_.empty() && axes_.back().source_stride == axis.size * axis.source_stride &&
        axes_.back().destination_stride == axis.size * axis.destination_stride) {
      axes_.back() = {axes_.back().size * axis.size, axis.source_stride, axis.destination_stride};
    } else {
      axes_.push_back(axis);
    }
  }
  if (!axes_.empty() && axes_.back().source_stride == 1 && axes_.back().destination_stride == 1) {
    run_length_ = axes_.back().size;
    axes_.pop_back();
  }
  // A window's few rows would make a poor innermost loop.
  if (const size_t rank = axes_.size(); rank > 1 && axes_[rank - 1].size < kShortAxis &&
                                        axes_[rank - 2].size > axes_[rank - 1].size) {
    std::swap(axes_[rank - 1], axes_[rank - 2]);
  }
}

void StridedCopy::Run(const std::byte* source, std::byte* destination) const {
  CopyBox(axes_, run_length_, source, destination);
}

}  // namespace thunkrt
