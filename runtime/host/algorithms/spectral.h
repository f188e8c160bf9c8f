// Eigenvalues and singular values of one matrix.
//
// Both return false, and write nothing, if the matrix holds NaN or infinity. An eigenvector, or a
// singular vector of the shorter side, starts with a real number that is not negative.
#pragma once

#include "runtime/host/algorithms/matrix.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

// Of the Hermitian matrix that has the lower triangle of `a`. The values ascend.
template <typename T>
bool DecomposeHermitian(const Matrix<T>& a, Real<T>* values, const Matrix<T>& vectors,
                        ThreadPool& pool);

// a = u diag(values) v^H, for a matrix that is not wide. The values descend. `u` and `v` may be any
// views, or both empty.
template <typename T>
bool DecomposeSingular(const Matrix<T>& a, Real<T>* values, const Matrix<T>& u, const Matrix<T>& v,
                       ThreadPool& pool);

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
