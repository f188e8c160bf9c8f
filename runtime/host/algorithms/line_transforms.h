// Complex Fourier transforms of the rows or of the columns of arrays in memory.
#pragma once

#include <memory>

#include "runtime/host/algorithms/matrix.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

template <typename R>
class LineTransform {
 public:
  virtual ~LineTransform() = default;

  // How many lines to give it at once, at least, for full speed.
  virtual int64_t group() const = 0;
  // A rough time for one core.
  virtual double Nanoseconds(int64_t lines) const = 0;
  // Multiplies the result by `scale`. Both have contiguous rows.
  virtual void Run(const Matrix<Complex<R>>& in, const Matrix<Complex<R>>& out, R scale,
                   ThreadPool& pool) const = 0;
};

template <typename R>
using LineTransformPointer = std::shared_ptr<const LineTransform<R>>;

// For about `count` lines of length n. What one line gives never depends on another. Only columns
// may be transformed in place.
template <typename R>
LineTransformPointer<R> PlanRows(int64_t n, int64_t count, bool inverse);
template <typename R>
LineTransformPointer<R> PlanColumns(int64_t n, int64_t count, bool inverse);

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
