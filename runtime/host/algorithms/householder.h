// Householder's reflectors, with the signs that LAPACK gives them.
//
// Q is the product of the reflectors I - taus[j] v v^H. The vector v of each is 0 above position j,
// 1 there, and below it column j of a matrix.
#pragma once

#include "runtime/host/algorithms/matrix.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

// Its adjoint turns a vector x into beta and zeros. T is a number, or a vector of them.
template <typename T>
struct Reflector {
  // From the first element of x and the sum of the other squares, which must not have overflowed.
  Reflector(T alpha, Real<T> tail) {
    const Real<T> zero{};
    const Real<T> norm = Sqrt(SquaredMagnitude(alpha) + tail);
    const auto in_form = tail == zero && Im(alpha) == zero;
    beta = in_form ? Re(alpha) : Re(alpha) < zero ? norm : -norm;
    const T difference = alpha - Make<T>(beta);
    tau = Select(in_form, T{}, -difference / beta);
    factor = Select(in_form, T{}, Divide(Make<T>(zero + 1), difference));
  }

  Real<T> beta;
  T tau;
  T factor;  // After its first element, v is x times this.
};

// Turns `x` into v, with its 1.
template <typename T>
Reflector<T> MakeReflector(T* x, int64_t count);

// Leaves R, and the reflectors below its diagonal.
template <typename T>
void FactorQr(const Matrix<T>& a, T* taus, ThreadPool& pool);

enum class Reflection : uint8_t {
  kQ,
  kAdjointOfQ,
  kQOnIdentity,  // Gives the first columns of Q, whatever the matrix held.
};

// Multiplies `c` from the left. There is a reflector for each column of `v`.
template <typename T>
void Reflect(const Matrix<T>& v, const T* taus, const Matrix<T>& c, Reflection reflection,
             ThreadPool& pool);

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
