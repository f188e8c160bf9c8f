// Triangular solves, and the factorisations that rest on them.
#pragma once

#include "runtime/host/algorithms/matrix.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

// The rest of the matrix is never read.
template <typename T>
struct Triangle {
  Matrix<T> matrix;
  bool lower = false;
  bool unit_diagonal = false;
};

// Solves a x = b. `x` may be `b`.
template <typename T>
void Solve(const Triangle<T>& a, const Matrix<T>& b, const Matrix<T>& x, ThreadPool& pool);

// Turns the upper triangle into the u of a = u^H u, and spoils the lower one. From the first pivot
// that is not positive on, it is NaN.
template <typename T>
void FactorCholesky(const Matrix<T>& a, ThreadPool& pool);

// Step j swaps rows j and pivots[j], counting from 0.
template <typename T>
void FactorLu(const Matrix<T>& a, int32_t* pivots, ThreadPool& pool);

// LAPACK's measure. NaN counts as 0, so that there always is a greatest.
template <typename T>
Real<T> MeritAsPivot(const T& x) {
  return Max(Real<T>{}, kIsComplex<T> ? Abs(Re(x)) + Abs(Im(x)) : Abs(Re(x)));
}

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
