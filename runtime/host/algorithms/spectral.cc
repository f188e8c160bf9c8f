#include "runtime/host/algorithms/spectral.h"

#include <cmath>
#include <numeric>
#include <optional>

#include "runtime/host/algorithms/divide_and_conquer.h"
#include "runtime/host/algorithms/householder.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

// Divides `a` by a power of two that brings its largest part near 1, and returns that. Also clears
// the padding. Nothing if it is not finite.
template <typename T>
std::optional<Real<T>> Normalize(const WorkMatrix<T>& a) {
  for (int64_t i = 0; i < a.rows; ++i) std::fill(a.Row(i) + a.columns, a.Row(i + 1), T{});
  const int64_t count = a.rows * a.row_stride;
  const Real<T> largest = LargestPart(a.data, count);
  if (std::isinf(largest)) return std::nullopt;
  const auto scale = PowerOfTwoNear<Real<T>>(largest);
  Scale(reinterpret_cast<Real<T>*>(a.data), 1 / scale, count * kParts<T>);
  return scale;
}

// The rows of a small problem's solution, in the order of its values, and with their signs.
template <typename R>
class Arrangement {
 public:
  Arrangement(const double* values, const Matrix<R>& vectors, bool descending)
      : count_(vectors.rows), order_(count_), signs_(count_) {
    std::iota(order_.get(), order_.get() + count_, 0);
    std::sort(order_.get(), order_.get() + count_, [&](int64_t a, int64_t b) {
      return values[a] == values[b] ? a < b : (values[a] < values[b]) != descending;
    });
    for (int64_t i = 0; i < count_; ++i) signs_[i] = vectors.Row(i)[0] < 0 ? -1 : 1;
  }

  void WriteValues(const double* values, R scale, R* out) const {
    for (int64_t i = 0; i < count_; ++i) out[i] = static_cast<R>(values[order_[i]] * scale);
  }

  // As the first columns of `out`, from the top.
  template <typename T>
  void WriteVectors(const Matrix<R>& vectors, const Matrix<T>& out, ThreadPool& pool) const {
    constexpr int64_t kBand = 16;
    const int64_t n = count_;
    Share(pool, CeilDiv(n, kBand), PassNanoseconds<T>(2 * n * n), [&](int64_t begin, int64_t end) {
      const WorkMatrix<T> band(kBand, n);
      for (int64_t first = begin * kBand; first < end * kBand; first += kBand) {
        const int64_t width = std::min(kBand, n - first);
        for (int64_t i = 0; i < width; ++i) {
          const R* const from = vectors.Row(order_[first + i]);
          const R sign = signs_[order_[first + i]];
          T* const to = band.Row(i);
          for (int64_t j = 0; j < n; ++j) to[j] = Make<T>(from[j] * sign + 0);
        }
        Copy(band.Transposed(), out.Block(0, first, n, width));
      }
    });
  }

 private:
  int64_t count_;
  Scratch<int64_t> order_;
  Scratch<R> signs_;
};

// For the reflectors that leave position 0 alone.
template <typename T>
void ReflectAllButFirst(const Matrix<T>& reflectors, const T* taus, const Matrix<T>& c,
                        ThreadPool& pool) {
  Reflect(reflectors.Block(0, 1, c.rows - 1, c.rows - 1).Transposed(), taus, c.From(1, 0),
          Reflection::kQ, pool);
}

// Finds the bits of each value's square from the highest down, with a lane for each value. The
// negative pivots of B^T B - x tell how many squares lie below x. Several chains of vectors hide
// the latency of a division. It finds the `count` smallest of the n values, in descending order.
template <int kChains, typename R>
void BisectSingularValues(const Diagonals& diagonals, int64_t n, int64_t count, R* values,
                          ThreadPool& pool) {
  using V = Vector<R>;
  using Integer = std::conditional_t<sizeof(R) == 4, int32_t, int64_t>;
  using Integers = Vector<Integer>;
  using Limits = std::numeric_limits<R>;
  constexpr int64_t kGroup = int64_t{kChains} * kLanes<R>;
  constexpr int kBits = 8 * sizeof(R) - 1;
  const Scratch<R> main(n);
  const Scratch<R> beside(n);
  for (int64_t i = 0; i < n; ++i) {
    main[i] = static_cast<R>(diagonals.main[i] * diagonals.main[i]);
    beside[i] = static_cast<R>(diagonals.beside[i] * diagonals.beside[i]);
  }
  const double nanoseconds = static_cast<double>(n * count) * kBits * 2 / kLanes<R>;
  Share(pool, CeilDiv(count, kGroup), nanoseconds, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kGroup; first < end * kGroup; first += kGroup) {
      std::array<Integers, kChains> found = {};
      for (int bit = kBits - 1; bit >= 0; --bit) {
        std::array<V, kChains> x;
        std::array<V, kChains> shifts;  // Of the next pivot, from that of B^T B.
        std::array<Integers, kChains> below = {};
        for (int c = 0; c < kChains; ++c) {
          x[c] = __builtin_bit_cast(V, found[c] | Integer{1} << bit);
          shifts[c] = -x[c];
        }
        for (int64_t i = 0; i < n; ++i) {
          const R least = main[i] * Limits::epsilon() + Limits::min();
          for (int c = 0; c < kChains; ++c) {
            const V pivot = main[i] + shifts[c];
            below[c] -= pivot < 0;
            shifts[c] = shifts[c] / (pivot == 0 ? least : pivot) * beside[i] - x[c];
          }
        }
        for (int c = 0; c < kChains; ++c) {
          const Integers rank = Iota<Integers>() + static_cast<Integer>(first + c * kLanes<R>);
          found[c] = below[c] + rank < static_cast<Integer>(count)
                         ? __builtin_bit_cast(Integers, x[c])
                         : found[c];
        }
      }
      for (int64_t i = 0; i < std::min(kGroup, count - first); ++i) {
        values[first + i] = Sqrt(std::bit_cast<R>(Integer{found[i / kLanes<R>][i % kLanes<R>]}));
      }
    }
  });
}

template <typename R>
void FindSingularValues(const Diagonals& diagonals, int64_t n, R scale, R* values,
                        ThreadPool& pool) {
  (n <= 2 * kLanes<R> ? BisectSingularValues<2, R> : BisectSingularValues<4, R>)(diagonals, n, n,
                                                                                 values, pool);
  // Near the end of a float's range, squares lose their digits. Such values are found again.
  constexpr R kLeastTrusted = sizeof(R) == 4 ? 1e-14 : 0;
  int64_t trusted = 0;
  for (; trusted < n && values[trusted] >= kLeastTrusted; ++trusted) values[trusted] *= scale;
  if (trusted == n) return;
  const Scratch<double> small(n - trusted);
  BisectSingularValues<2>(diagonals, n, n - trusted, small.get(), pool);
  for (int64_t i = trusted; i < n; ++i) {
    values[i] = static_cast<R>(std::min<double>(small[i - trusted], kLeastTrusted) * scale);
  }
}

// `a` is normalised. This writes the top left corner of `u`, as high as `a`, which must start as an
// identity.
template <typename T>
void DecomposeNormalized(const WorkMatrix<T>& a, Real<T> scale, Real<T>* values, const Matrix<T>& u,
                         const Matrix<T>& v, ThreadPool& pool) {
  using R = Real<T>;
  const int64_t n = a.columns;
  const Scratch<double> numbers(2 * n);
  const Diagonals diagonals{numbers.get(), numbers.get() + n};
  const Scratch<T> taus(2 * n);
  const WorkMatrix<T> left_reflectors(n, a.rows);
  Bidiagonalize(a, diagonals, left_reflectors, taus.get(), taus.get() + n, pool);
  if (v.rows == 0) return FindSingularValues(diagonals, n, scale, values, pool);

  const WorkMatrix<R> left(n, n);
  const WorkMatrix<R> right(n, n);
  DecomposeBidiagonal(diagonals, left, right, pool);
  const Arrangement<R> arrangement(diagonals.main, right, true);
  arrangement.WriteValues(diagonals.main, scale, values);
  arrangement.WriteVectors(left, u, pool);
  Reflect(left_reflectors.Transposed(), taus.get(),
          u.Block(0, 0, a.rows, std::min(a.rows, u.columns)), Reflection::kQ, pool);
  WriteThroughCopy(v, pool, [&](const Matrix<T>& work) {
    arrangement.WriteVectors(right, work, pool);
    ReflectAllButFirst(a, taus.get() + n, work, pool);
  });
}

}  // namespace

template <typename T>
bool DecomposeHermitian(const Matrix<T>& a, Real<T>* values, const Matrix<T>& vectors,
                        ThreadPool& pool) {
  using R = Real<T>;
  const int64_t n = a.rows;
  const WorkMatrix<T> work(n, n);
  Copy(a.Transposed(), work, pool);
  for (int64_t i = 0; i < n; ++i) {
    T* const row = work.Row(i);
    const int64_t square = i / kLanes<T> * kLanes<T>;
    std::fill_n(row, square, T{});
    for (int64_t j = square; j < i; ++j) row[j] = Conj(work.Row(j)[i]);
    row[i] = Make<T>(Re(row[i]));
  }
  const std::optional<R> scale = Normalize(work);
  if (!scale) return false;
  const Scratch<double> numbers(2 * n);
  const Diagonals diagonals{numbers.get(), numbers.get() + n};
  const Scratch<T> taus(n);
  Tridiagonalize(work, diagonals, taus.get(), pool);
  const WorkMatrix<R> basis(n, n);
  DecomposeTridiagonal(diagonals, basis, pool);
  const Arrangement<R> arrangement(diagonals.main, basis, false);
  arrangement.WriteValues(diagonals.main, *scale, values);
  WriteThroughCopy(vectors, pool, [&](const Matrix<T>& out) {
    arrangement.WriteVectors(basis, out, pool);
    ReflectAllButFirst(work, taus.get(), out, pool);
  });
  return true;
}

template <typename T>
bool DecomposeSingular(const Matrix<T>& a, Real<T>* values, const Matrix<T>& u, const Matrix<T>& v,
                       ThreadPool& pool) {
  const int64_t n = a.columns;
  // A tall matrix has the values of its R, and QR is much the quicker reduction.
  const bool is_tall = a.rows >= 2 * n;
  const WorkMatrix<T> work(a.rows, n, !is_tall || n > kMaxNarrowColumns);
  Copy(a, work, pool);
  const std::optional<Real<T>> scale = Normalize(work);
  if (!scale) return false;
  WriteThroughCopy(u, pool, [&](const Matrix<T>& out) {
    SetToIdentity(out);
    if (!is_tall) return DecomposeNormalized(work, *scale, values, out, v, pool);
    const Scratch<T> taus(n);
    FactorQr(work, taus.get(), pool);
    const WorkMatrix<T> r(n, n);
    r.Clear();
    for (int64_t i = 0; i < n; ++i) std::copy_n(work.Row(i) + i, n - i, r.Row(i) + i);
    DecomposeNormalized(r, *scale, values, out, v, pool);
    if (out.rows > 0) Reflect(work, taus.get(), out, Reflection::kQ, pool);
  });
  return true;
}

#define THUNKRT_INSTANTIATE(T)                                                                    \
  template bool DecomposeHermitian(const Matrix<T>&, Real<T>*, const Matrix<T>&, ThreadPool&);    \
  template bool DecomposeSingular(const Matrix<T>&, Real<T>*, const Matrix<T>&, const Matrix<T>&, \
                                  ThreadPool&);
THUNKRT_FOR_EACH_NUMBER(THUNKRT_INSTANTIATE)

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
