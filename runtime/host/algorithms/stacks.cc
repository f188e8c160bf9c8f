// Lanes cannot branch apart, so values and vectors come from Jacobi's rotations, whose order does
// not depend on the data.
#include "runtime/host/algorithms/stacks.h"

#include "runtime/host/algorithms/elimination.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

constexpr int kMaxSweeps = 60;

template <typename E>
void SwapRowsWhere(auto condition, const Matrix<E> a, int64_t i, int64_t k) {
  for (int64_t j = 0; j < a.columns; ++j) {
    const E old = At(a, i, j);
    At(a, i, j) = Select(condition, At(a, k, j), old);
    At(a, k, j) = Select(condition, old, At(a, k, j));
  }
}

template <typename E>
void ForElements(const Matrix<E> a, const auto& visit) {
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) visit(At(a, i, j), i, j);
  }
}

template <typename E>
void FillWithIdentity(const Matrix<E> a) {
  ForElements(a, [](E& x, int64_t i, int64_t j) { x = i == j ? Make<E>(1) : E{}; });
}

// Brings the largest part near 1, and returns the divisor. Where the matrix is not finite, that is
// NaN and the matrix becomes zeros.
template <typename R, typename E>
Real<E> Normalize(const Matrix<E> a) {
  using V = Real<E>;
  V largest{};
  V poison{};
  ForElements(a, [&](E& x, int64_t, int64_t) {
    largest = Max(largest, LargestPart(x));
    poison += Re(x) * 0 + Im(x) * 0;
  });
  const V scale = PowerOfTwoNear<R>(largest);
  const V inverse = 1 / scale;
  ForElements(a, [&](E& x, int64_t, int64_t) { x = Select(poison == 0, x * inverse, E{}); });
  return scale + poison;
}

// It scales first, so that the squares of small elements do not vanish.
template <typename R, typename E>
Real<E> Norm(const Matrix<E> a) {
  Real<E> largest{};
  ForElements(a, [&](E& x, int64_t, int64_t) { largest = Max(largest, LargestPart(x)); });
  const Real<E> unit = PowerOfTwoNear<R>(largest);
  const Real<E> inverse = 1 / unit;
  Real<E> squares{};
  ForElements(a, [&](E& x, int64_t, int64_t) { squares += SquaredMagnitude(x * inverse); });
  return Sqrt(squares) * unit;
}

// Makes the Hermitian matrix [first, g; conj(g), second] diagonal, in the lanes that are `active`.
template <typename E>
struct Rotation {
  using V = Real<E>;

  Rotation(V first, V second, E g, auto active) {
    const V size = Max(Abs(second - first), LargestPart(g));
    const V inverse = 1 / size;
    const V half_gap = (second - first) * inverse / 2;
    const E unit = g * inverse;
    const V square = SquaredMagnitude(unit);
    const V root = Sqrt(half_gap * half_gap + square);
    const V ratio = 1 / (half_gap < 0 ? half_gap - root : half_gap + root);
    cosine = active ? 1 / Sqrt(1 + ratio * ratio * square) : 1;
    sine = Select(active, unit * (ratio * cosine), E{});
    shift = active ? ratio * square * size : 0;
  }

  // To one element each of the two columns.
  void Apply(E& x, E& y) const {
    const E old = x;
    x = old * cosine - Conj(sine) * y;
    y = y * cosine + sine * old;
  }
  void ApplyToRows(const Matrix<E> a, int64_t p, int64_t q) const {
    for (int64_t j = 0; j < a.columns; ++j) Apply(At(a, p, j), At(a, q, j));
  }

  V cosine;
  E sine;
  V shift;  // From the first diagonal element to the second.
};

// Calls rotate(p, q), which returns its active lanes, on all pairs until none is. Returns the lanes
// that never came to rest.
uint64_t Sweep(int64_t n, const auto& rotate) {
  uint64_t active = 1;
  for (int sweep = 0; sweep < kMaxSweeps && active != 0; ++sweep) {
    active = 0;
    for (int64_t p = 0; p < n; ++p) {
      for (int64_t q = p + 1; q < n; ++q) active |= rotate(p, q);
    }
  }
  return active;
}

// Orders the values with the rows of both matrices, and lets the rows of `vectors` start with a
// real number that is not negative.
template <typename E>
void Arrange(Real<E>* values, int64_t n, bool descending, const Matrix<E> vectors,
             const Matrix<E> images) {
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t k = i + 1; k < n; ++k) {
      const auto swaps = descending ? values[k] > values[i] : values[k] < values[i];
      if (Bits(swaps) == 0) continue;
      SwapRowsWhere(swaps, Matrix<Real<E>>{values, n, 1}, i, k);
      SwapRowsWhere(swaps, vectors, i, k);
      SwapRowsWhere(swaps, images, i, k);
    }
    if (vectors.columns == 0) continue;
    const E head = At(vectors, i, 0);
    const auto is_zero = LargestPart(head) == 0;
    const E unit = Select(is_zero, Make<E>(1), head / LargestPart(head));
    const E phase = Conj(unit) / Sqrt(SquaredMagnitude(unit));
    for (const Matrix<E>& a : {vectors, images}) {
      for (int64_t j = 0; j < a.columns; ++j) At(a, i, j) = At(a, i, j) * phase + E{};
    }
    At(vectors, i, 0) = Make<E>(Re(At(vectors, i, 0)));
  }
}

// Scales the values back, and makes everything NaN in the lanes that failed.
template <typename E>
Real<E> Conclude(uint64_t restless, Real<E> scale, Real<E>* values, int64_t n,
                 std::initializer_list<Matrix<E>> results) {
  using V = Real<E>;
  for (; restless != 0; restless &= restless - 1) {
    scale[std::countr_zero(restless)] = std::numeric_limits<float>::quiet_NaN();
  }
  for (int64_t i = 0; i < n; ++i) values[i] *= scale;
  const auto failed = ~(scale > 0);
  if (Bits(failed) == 0) return V{};
  for (const Matrix<E>& a : results) {
    ForElements(a, [&](E& x, int64_t, int64_t) { x = Select(failed, Make<E>(scale, scale), x); });
  }
  return failed ? V(1) : V{};
}

}  // namespace

template <typename T>
void Stacked<T>::Solve(Matrix<E> a, bool lower, bool unit_diagonal, Matrix<E> x) {
  const int64_t n = a.rows;
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = lower ? step : n - 1 - step;
    const int64_t first = lower ? 0 : i + 1;
    const auto solve = [&]<int kCount>(int64_t j) {
      std::array<E, kCount> sums;
      for (int c = 0; c < kCount; ++c) sums[c] = At(x, i, j + c);
      for (int64_t k = first; k < first + step; ++k) {
        const E factor = a.At(i, k);
        for (int c = 0; c < kCount; ++c) sums[c] -= factor * At(x, k, j + c);
      }
      for (int c = 0; c < kCount; ++c) {
        At(x, i, j + c) = unit_diagonal ? sums[c] : Divide(sums[c], a.At(i, i));
      }
    };
    int64_t j = 0;
    for (; j + 4 <= x.columns; j += 4) solve.template operator()<4>(j);
    for (; j < x.columns; ++j) solve.template operator()<1>(j);
  }
}

template <typename T>
void Stacked<T>::FactorCholesky(Matrix<E> a) {
  for (int64_t i = 0; i < a.rows; ++i) {
    V pivot{};
    for (int64_t j = i; j < a.columns; ++j) {
      E sum = At(a, i, j);
      for (int64_t k = 0; k < i; ++k) sum -= Conj(At(a, k, i)) * At(a, k, j);
      if (j == i) pivot = Re(sum) > 0 ? Sqrt(Re(sum)) : std::numeric_limits<Real<T>>::quiet_NaN();
      At(a, i, j) = j == i ? Make<E>(pivot) : sum / pivot;
    }
  }
}

template <typename T>
void Stacked<T>::FactorLu(Matrix<E> a, V* pivots) {
  for (int64_t j = 0; j < std::min(a.rows, a.columns); ++j) {
    V best = -1;
    V chosen{};
    for (int64_t i = j; i < a.rows; ++i) {
      const V merit = MeritAsPivot(At(a, i, j));
      chosen = merit > best ? static_cast<Real<T>>(i) : chosen;
      best = Max(best, merit);
    }
    pivots[j] = chosen;
    for (int64_t i = j + 1; i < a.rows; ++i) {
      const auto swaps = chosen == static_cast<Real<T>>(i);
      if (Bits(swaps) != 0) SwapRowsWhere(swaps, a, j, i);
    }
    const E pivot = Select(IsZero(At(a, j, j)), Make<E>(1), At(a, j, j));
    for (int64_t i = j + 1; i < a.rows; ++i) {
      const E multiplier = At(a, i, j) = Divide(At(a, i, j), pivot);
      for (int64_t c = j + 1; c < a.columns; ++c) At(a, i, c) -= multiplier * At(a, j, c);
    }
  }
}

template <typename T>
void Stacked<T>::FactorQr(Matrix<E> a, E* taus) {
  for (int64_t j = 0; j < std::min(a.rows, a.columns); ++j) {
    V largest{};
    for (int64_t i = j; i < a.rows; ++i) largest = Max(largest, LargestPart(At(a, i, j)));
    const V scale = PowerOfTwoNear<Real<T>>(largest);
    const V inverse = 1 / scale;
    V tail{};
    for (int64_t i = j + 1; i < a.rows; ++i) tail += SquaredMagnitude(At(a, i, j) * inverse);
    const Reflector<E> reflector(At(a, j, j) * inverse, tail);
    for (int64_t i = j + 1; i < a.rows; ++i) At(a, i, j) = At(a, i, j) * inverse * reflector.factor;
    At(a, j, j) = Make<E>(reflector.beta * scale);
    taus[j] = reflector.tau;
    Reflect(a.Block(j, j, a.rows - j, 1), taus + j, a.From(j, j + 1), Reflection::kAdjointOfQ);
  }
}

template <typename T>
void Stacked<T>::Reflect(Matrix<E> v, const E* taus, Matrix<E> c, Reflection reflection) {
  const bool adjoint = reflection == Reflection::kAdjointOfQ;
  if (reflection == Reflection::kQOnIdentity) FillWithIdentity(c);
  for (int64_t step = 0; step < v.columns; ++step) {
    const int64_t k = adjoint ? step : v.columns - 1 - step;
    const E tau = adjoint ? Conj(taus[k]) : taus[k];
    const auto reflect = [&]<int kCount>(int64_t j) {
      std::array<E, kCount> sums;
      for (int s = 0; s < kCount; ++s) sums[s] = At(c, k, j + s);
      for (int64_t i = k + 1; i < c.rows; ++i) {
        for (int s = 0; s < kCount; ++s) sums[s] += Conj(At(v, i, k)) * At(c, i, j + s);
      }
      for (int s = 0; s < kCount; ++s) At(c, k, j + s) -= sums[s] = sums[s] * tau;
      for (int64_t i = k + 1; i < c.rows; ++i) {
        const E element = At(v, i, k);
        for (int s = 0; s < kCount; ++s) At(c, i, j + s) -= element * sums[s];
      }
    };
    int64_t j = reflection == Reflection::kQOnIdentity ? k : 0;
    for (; j + 4 <= c.columns; j += 4) reflect.template operator()<4>(j);
    for (; j < c.columns; ++j) reflect.template operator()<1>(j);
  }
}

template <typename T>
Vector<T> Stacked<T>::DecomposeHermitian(Matrix<E> a, V* values, Matrix<E> vectors) {
  constexpr Real<T> kEpsilon = std::numeric_limits<Real<T>>::epsilon();
  const int64_t n = a.rows;
  ForElements(a, [](E& x, int64_t i, int64_t j) { x = i > j ? x : i == j ? Make<E>(Re(x)) : E{}; });
  const V scale = Normalize<Real<T>>(a);
  for (int64_t i = 0; i < n; ++i) values[i] = Re(At(a, i, i));
  const Stack<T> rows(n, n);
  FillWithIdentity(rows);
  const uint64_t restless = Sweep(n, [&](int64_t p, int64_t q) -> uint64_t {
    const E g = Conj(At(a, q, p));
    const auto active =
        SquaredMagnitude(g) >
        kEpsilon * kEpsilon / 4 * (Abs(values[p] * values[q]) + kEpsilon * kEpsilon);
    if (Bits(active) == 0) return 0;
    const Rotation<E> rotation(values[p], values[q], g, active);
    Rotation<E> mirrored = rotation;
    mirrored.sine = Conj(rotation.sine);
    values[p] -= rotation.shift;
    values[q] += rotation.shift;
    At(a, q, p) = Select(active, E{}, At(a, q, p));
    for (int64_t k = 0; k < p; ++k) mirrored.Apply(At(a, p, k), At(a, q, k));
    for (int64_t k = p + 1; k < q; ++k) {
      E y = Conj(At(a, q, k));
      rotation.Apply(At(a, k, p), y);
      At(a, q, k) = Conj(y);
    }
    for (int64_t k = q + 1; k < n; ++k) rotation.Apply(At(a, k, p), At(a, k, q));
    rotation.ApplyToRows(rows, p, q);
    return Bits(active);
  });
  Arrange<E>(values, n, false, rows, {});
  ForElements(vectors, [&](E& x, int64_t i, int64_t j) { x = At(rows, j, i); });
  return Conclude(restless, scale, values, n, {vectors});
}

// Rotates the columns until they are orthogonal. A QR then gives u, even where they vanish.
template <typename T>
Vector<T> Stacked<T>::DecomposeSingular(Matrix<E> a, V* values, Matrix<E> u, Matrix<E> v) {
  using Limits = std::numeric_limits<Real<T>>;
  const int64_t m = a.rows;
  const int64_t n = a.columns;
  const Real<T> tolerance = Limits::epsilon() * Sqrt(static_cast<Real<T>>(m));
  const Stack<T> columns(n, m);
  ForElements(columns, [&](E& x, int64_t i, int64_t j) { x = a.At(j, i); });
  const V scale = Normalize<Real<T>>(columns);
  const Stack<T> rows(v.rows, v.rows);
  FillWithIdentity(rows);
  const uint64_t restless = Sweep(n, [&](int64_t p, int64_t q) -> uint64_t {
    V first{};
    V second{};
    E g{};
    for (int64_t k = 0; k < m; ++k) {
      first += SquaredMagnitude(At(columns, p, k));
      second += SquaredMagnitude(At(columns, q, k));
      g += Conj(At(columns, p, k)) * At(columns, q, k);
    }
    const auto active = (LargestPart(g) > tolerance * Sqrt(first) * Sqrt(second)) &
                        (Min(first, second) > Limits::min() / Limits::epsilon());
    if (Bits(active) == 0) return 0;
    const Rotation<E> rotation(first, second, g, active);
    rotation.ApplyToRows(columns, p, q);
    rotation.ApplyToRows(rows, p, q);
    return Bits(active);
  });
  for (int64_t i = 0; i < n; ++i) values[i] = Norm<Real<T>>(columns.Block(i, 0, 1, m));
  Arrange<E>(values, n, true, rows, v.rows > 0 ? columns.From(0, 0) : Matrix<E>{});
  if (v.rows > 0) {
    const Scratch<E> taus(n);
    FactorQr(columns.Transposed(), taus.get());
    Reflect(columns.Transposed(), taus.get(), u, Reflection::kQOnIdentity);
    ForElements(u, [&](E& x, int64_t, int64_t j) {
      if (j < n) x = Select(Re(At(columns, j, j)) < 0, -x, x);
      if (u.conjugated) x = Conj(x);
    });
    ForElements(v, [&](E& x, int64_t i, int64_t j) {
      x = v.conjugated ? Conj(At(rows, j, i)) : At(rows, j, i);
    });
  }
  return Conclude(restless, scale, values, n, {u, v});
}

#define THUNKRT_INSTANTIATE(T) template struct Stacked<T>;
THUNKRT_FOR_EACH_NUMBER(THUNKRT_INSTANTIATE)

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
