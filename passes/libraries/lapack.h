// The form in which a solver waits for CallAlgorithms: a custom call under LAPACK's name, with the
// operands and results that JAX gives it. The matrices are not empty.
#pragma once

#include "passes/expansions/array.h"

namespace thunkrt::lapack {

using expr::Array;
using expr::Arrays;

// The factor with the operand's other triangle, and the status.
Arrays Potrf(const Array& a, bool lower);
// The factors, the pivots counting from 1, and the status.
Arrays Getrf(const Array& a);
// R with the reflectors, and the taus.
Arrays Geqrf(const Array& a);
Array Orgqr(const Array& reflectors, const Array& taus);
// From the left.
Array Ormqr(const Array& reflectors, const Array& taus, const Array& c, bool adjoint);
// The vectors, the values and the status.
Arrays Syevd(const Array& a, bool lower);
// Something of the operand's shape, the values, u, the adjoint of v, and the status. The vectors
// are empty for the mode 'N', thin for 'S' and full for 'A'.
Arrays Gesdd(const Array& a, char mode);

}  // namespace thunkrt::lapack
