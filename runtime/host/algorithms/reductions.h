// Reflectors that leave a matrix with two or three real diagonals.
//
// The matrix must be finite, with its largest part near 1, and with zeros as padding.
#pragma once

#include "runtime/host/algorithms/matrix.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

// Of n numbers each, where the last one of `beside` is 0.
struct Diagonals {
  double* main;
  double* beside;
};

// `a` holds the transpose of a Hermitian A, and this finds Q^H A Q. Q leaves position 0 alone. Its
// reflector j is then in row j of `a`, with its 1 in column j + 1.
template <typename T>
void Tridiagonalize(const WorkMatrix<T>& a, const Diagonals& out, T* taus, ThreadPool& pool);

// For a matrix that is not wide, this finds an upper bidiagonal Q^H A P. The reflectors of Q are
// the rows of `left`. Those of P are in `a`, as above.
template <typename T>
void Bidiagonalize(const WorkMatrix<T>& a, const Diagonals& out, const Matrix<T>& left,
                   T* left_taus, T* right_taus, ThreadPool& pool);

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
