// Views of matrices, and copies between them.
#pragma once

#include <limits>

#include "base/arithmetic.h"
#include "runtime/host/algorithms/resources.h"
#include "runtime/host/algorithms/vectors.h"

// For explicit instantiation.
#define THUNKRT_FOR_EACH_NUMBER(macro) \
  macro(float) macro(double) macro(Complex<float>) macro(Complex<double>)

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

// One of the strides is 1. In a matrix that is written, it is that of the columns, and there is no
// conjugation, unless a function says otherwise.
template <typename T>
struct Matrix {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = columns;
  int64_t column_stride = 1;
  bool conjugated = false;

  T* Row(int64_t i) const { return data + i * row_stride; }
  T At(int64_t i, int64_t j) const {
    const T x = data[i * row_stride + j * column_stride];
    return conjugated ? Conj(x) : x;
  }
  Matrix Block(int64_t i, int64_t j, int64_t height, int64_t width) const {
    return {Row(i) + j * column_stride, height, width, row_stride, column_stride, conjugated};
  }
  // What lies from there on, down and to the right.
  Matrix From(int64_t i, int64_t j) const { return Block(i, j, rows - i, columns - j); }
  Matrix Transposed() const { return {data, columns, rows, column_stride, row_stride, conjugated}; }
  Matrix Conjugated() const {
    return {data, rows, columns, row_stride, column_stride, !conjugated};
  }
  Matrix Adjoint() const { return Transposed().Conjugated(); }
};

// Rows up to this long gain nothing from padding, which would multiply their memory.
inline constexpr int64_t kMaxNarrowColumns = 16;

// If they are `padded`, its rows are aligned, and an odd number of cache lines apart, so that a
// column spreads over all the sets of a cache.
template <typename T>
class WorkMatrix : public Matrix<T> {
 public:
  WorkMatrix(int64_t height, int64_t width, bool padded = true)
      : Matrix<T>{nullptr, height, width,
                  !padded ? width : (CeilDiv(width, kPerLine) | 1) * kPerLine},
        memory_(height * this->row_stride) {
    this->data = memory_.get();
  }

  // With the padding at the end of each row.
  void Clear() const { std::memset(this->data, 0, this->rows * this->row_stride * sizeof(T)); }

 private:
  static constexpr int64_t kPerLine = 64 / sizeof(T);

  Scratch<T> memory_;
};

// Rough times for one core.
template <typename T>
double PassNanoseconds(int64_t elements) {
  return static_cast<double>(elements) * sizeof(T) / 32;
}
template <typename T>
double ProductNanoseconds(int64_t m, int64_t n, int64_t k) {
  return static_cast<double>(m * n) * static_cast<double>(k * kParts<T>) / (6 * kLanes<T>);
}

template <typename T>
void Copy(const Matrix<T>& from, const Matrix<T>& to);
template <typename T>
void Copy(const Matrix<T>& from, const Matrix<T>& to, ThreadPool& pool);

// Lets `fill` work on a matrix with contiguous rows, and leaves that in `out`, which may be any
// view.
template <typename T>
void WriteThroughCopy(const Matrix<T>& out, ThreadPool& pool, const auto& fill) {
  const bool is_narrow = out.columns <= kMaxNarrowColumns;
  if (is_narrow && out.column_stride == 1 && !out.conjugated) return fill(out);
  const WorkMatrix<T> work(out.rows, out.columns, !is_narrow);
  fill(work);
  const Matrix<T> from = out.conjugated ? work.Conjugated() : work.From(0, 0);
  if (out.column_stride == 1) return Copy(from, out, pool);
  Copy(from.Transposed(), out.Transposed(), pool);
}

template <typename T>
void SetToIdentity(const Matrix<T>& a) {
  const bool is_dense = a.row_stride == a.columns;
  for (int64_t i = 0; i < (is_dense ? 1 : a.rows); ++i) {
    std::fill_n(a.Row(i), is_dense ? a.rows * a.columns : a.columns, T{});
  }
  for (int64_t i = 0; i < std::min(a.rows, a.columns); ++i) a.Row(i)[i] = Make<T>(1);
}

// The sum of conj(x) * y.
template <typename T>
T Dot(const T* x, const T* y, int64_t count) {
  InnerProduct<T> even;
  InnerProduct<T> odd;
  ForVectors<T>(0, count, [&](int64_t i, const auto& memory) {
    even.Add(memory.Load(x + i), memory.Load(y + i));
    std::swap(even, odd);
  });
  return even.Total() + odd.Total();
}

// y += factor * x.
template <typename T>
void AddScaled(T* y, T factor, const T* x, int64_t count) {
  ForVectors<T>(0, count, [&](int64_t i, const auto& memory) {
    memory.Store(y + i, AddScaled(memory.Load(y + i), factor, memory.Load(x + i)));
  });
}

template <typename T>
void Scale(T* x, T factor, int64_t count) {
  ForVectors<T>(0, count, [&](int64_t i, const auto& memory) {
    const Vector<T> old = memory.Load(x + i);
    memory.Store(x + i, kIsComplex<T> ? AddScaled(Vector<T>{}, factor, old) : old * Re(factor));
  });
}

// The greatest magnitude of a real or an imaginary part, where NaN counts as infinity.
template <typename T>
Real<T> LargestPart(const T* x, int64_t count) {
  const Vector<T> infinity = std::numeric_limits<Real<T>>::infinity();
  Vector<T> largest{};
  ForVectors<T>(0, count, [&](int64_t i, const auto& memory) {
    largest = Max(largest, Min(infinity, Abs(memory.Load(x + i))));
  });
  return __builtin_reduce_max(largest);
}

// A power of two near `magnitude`, and never so extreme that it or its inverse is not normal.
// Dividing by it is exact, and keeps squares from overflowing or vanishing. X is R or its vector.
template <typename R, typename X>
X PowerOfTwoNear(X magnitude) {
  using Integer = std::conditional_t<sizeof(R) == 4, int32_t, int64_t>;
  using Integers = std::conditional_t<std::is_same_v<X, R>, Integer, Vector<Integer>>;
  using Limits = std::numeric_limits<R>;
  const Integers exponent =
      __builtin_bit_cast(Integers, magnitude) & std::bit_cast<Integer>(Limits::infinity());
  return Min(Max(__builtin_bit_cast(X, exponent), X(Limits::min())), X(1 / Limits::min()));
}

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
