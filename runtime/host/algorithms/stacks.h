// Small matrices side by side: each element is a vector, with a lane for each matrix.
#pragma once

#include "runtime/host/algorithms/householder.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

template <typename T>
using Many = std::conditional_t<kIsComplex<T>, Complex<Vector<T>>, Vector<T>>;

// Any view of a stack, for writing.
template <typename E>
E& At(const Matrix<E>& a, int64_t i, int64_t j) {
  return a.data[i * a.row_stride + j * a.column_stride];
}

template <typename T>
class Stack : public Matrix<Many<T>> {
 public:
  Stack(int64_t height, int64_t width)
      : Matrix<Many<T>>{nullptr, height, width}, memory_(height * width) {
    this->data = memory_.get();
  }

  // These move `count` dense matrices. The lanes beyond them are zeros.
  void Read(const T* matrices, int64_t count) const {
    if (count < kLanes<R>) std::fill_n(this->data, this->rows * this->columns, Many<T>{});
    Copy(InMemory(matrices, count).Transposed(), InLanes(count));
  }
  void Write(T* matrices, int64_t count) const {
    Copy(InLanes(count).Transposed(), InMemory(matrices, count));
  }

 private:
  using R = Real<T>;

  int64_t parts() const { return this->rows * this->columns * kParts<T>; }
  Matrix<R> InMemory(const T* matrices, int64_t count) const {
    return {reinterpret_cast<R*>(const_cast<T*>(matrices)), count, parts()};
  }
  Matrix<R> InLanes(int64_t count) const {
    return {reinterpret_cast<R*>(this->data), parts(), count, kLanes<R>};
  }

  Scratch<Many<T>> memory_;
};

// As in elimination.h, householder.h and spectral.h, but all matrices may be any views. What one
// lane gives never depends on another.
template <typename T>
struct Stacked {
  using E = Many<T>;
  using V = Vector<T>;

  static void Solve(Matrix<E> a, bool lower, bool unit_diagonal, Matrix<E> x);
  // It leaves the lower triangle alone.
  static void FactorCholesky(Matrix<E> a);
  static void FactorLu(Matrix<E> a, V* pivots);
  static void FactorQr(Matrix<E> a, E* taus);
  static void Reflect(Matrix<E> v, const E* taus, Matrix<E> c, Reflection reflection);
  // These spoil `a`, and return 1 in the lanes that failed and 0 in the others.
  static V DecomposeHermitian(Matrix<E> a, V* values, Matrix<E> vectors);
  static V DecomposeSingular(Matrix<E> a, V* values, Matrix<E> u, Matrix<E> v);
};

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
