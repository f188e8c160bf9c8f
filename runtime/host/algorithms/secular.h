// The secular equation 1 + sum of z[j]^2 / (p[j] - x) = 0, whose roots are the eigenvalues of
// diag(p) + z z^T. For singular values, each pole p[j] is the square of d[j], and otherwise d[j].
#pragma once

#include "runtime/host/algorithms/resources.h"
#include "runtime/host/algorithms/vectors.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

// Each array has room for whole vectors.
struct SecularEquation {
  int64_t count = 0;
  bool squares = false;
  double* d = nullptr;  // Increasing, and at most about 1 in size.
  double* z = nullptr;  // None is zero.
  // Root i lies above pole i. It is kept as the `d` of the nearest pole and the distance from that
  // pole, so that its distance from any pole is known to full precision.
  double* origins = nullptr;
  double* offsets = nullptr;

  // The first one's pole minus the second one's.
  template <typename A, typename B>
  auto Gap(A a, B b) const {
    return squares ? (a - b) * (a + b) : a - b;
  }
};

// Finds the roots to a relative `tolerance`, and changes `z` to that for which they are exact. This
// is Gu and Eisenstat's way to orthogonal vectors.
void SolveSecular(const SecularEquation& equation, double tolerance, ThreadPool& pool);

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
