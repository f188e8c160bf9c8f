#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace thunkrt {

// Copies a box of bytes between two strided layouts. The source's bytes may overlap.
class StridedCopy {
 public:
  struct Axis {
    int64_t size = 1;
    int64_t source_stride = 0;
    int64_t destination_stride = 0;
  };
  using Axes = absl::InlinedVector<Axis, 10>;

  // Outermost axis first.
  explicit StridedCopy(absl::Span<const Axis> axes);

  void Run(const std::byte* source, std::byte* destination) const;

 private:
  Axes axes_;               // Those around a run.
  int64_t run_length_ = 1;  // So many bytes at a time are contiguous on both sides.
};

}  // namespace thunkrt
