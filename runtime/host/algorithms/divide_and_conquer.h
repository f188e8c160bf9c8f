// The values and vectors of a real matrix with two or three diagonals.
#pragma once

#include "runtime/host/algorithms/reductions.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

// Both leave the values in `main`, in no order, and the vectors in the same rows of the matrices.
template <typename R>
void DecomposeTridiagonal(const Diagonals& diagonals, const Matrix<R>& vectors, ThreadPool& pool);
template <typename R>
void DecomposeBidiagonal(const Diagonals& diagonals, const Matrix<R>& left, const Matrix<R>& right,
                         ThreadPool& pool);

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
