// These are bound by memory, so each step makes a single pass over the rest of the matrix. That
// applies one step's reflectors and sums up what the next step needs. The vectors of a step are
// zero wherever it does not reach, so passes go by whole aligned vectors.
#include "runtime/host/algorithms/reductions.h"

#include "runtime/host/algorithms/householder.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

constexpr int64_t kBandRows = 16;
constexpr int64_t kMaxParts = 16;
constexpr int64_t kMinSharedBytes = 384 << 10;
constexpr int64_t kPartBytes = 512 << 10;

// Rows that share the loads of the vectors.
template <typename T>
constexpr int kGroupRows = std::min(4 / kParts<T>, kLanes<T>);

template <typename T>
int64_t AlignedDown(int64_t i) {
  return i / kLanes<T> * kLanes<T>;
}

// Calls pass(row, count, sum) for groups of the rows [first, end), where `count` is a constant and
// `sum` a vector to add to. Row 0 of `sums` gets the total, from column `from` on.
//
// Bands of rows are dealt to parts, whose number depends on `bytes` alone. A part's rows stay in
// its worker's cache from step to step.
template <typename T>
void SumOverRows(int64_t first, int64_t end, int64_t bytes, const Matrix<T>& sums, int64_t from,
                 ThreadPool& pool, const auto& pass) {
  constexpr int kGroup = kGroupRows<T>;
  const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(
      bytes < kMinSharedBytes ? 1 : std::clamp<int64_t>(bytes / kPartBytes, 2, kMaxParts)));
  const auto run = [&](int64_t part, int /*worker*/) {
    T* const sum = sums.Row(part);
    for (int64_t j = from; j < sums.columns; j += kLanes<T>) Store(sum + j, Vector<T>{});
    for (int64_t band = first / kBandRows; band * kBandRows < end; ++band) {
      if ((band & (parts - 1)) != part) continue;
      const int64_t limit = std::min((band + 1) * kBandRows, end);
      for (int64_t i = std::max(band * kBandRows, first); i < limit;) {
        if (i % kGroup == 0 && i + kGroup <= limit) {
          pass(i, std::integral_constant<int, kGroup>(), sum);
          i += kGroup;
        } else {
          pass(i++, std::integral_constant<int, 1>(), sum);
        }
      }
    }
  };
  if (parts == 1) return run(0, 0);
  pool.ParallelFor(parts, run);
  for (int64_t part = 1; part < parts; ++part) {
    AddScaled(sums.Row(0) + from, Make<T>(1), sums.Row(part) + from, sums.columns - from);
  }
}

// Subtracts v w^H + w v^H from kCount columns of A, which are rows of `a`, and adds their share of
// A next to `sum`. Only the upper triangle of `a` is kept, in squares as large as a vector.
template <typename T, int kCount>
void UpdateHermitian(const Matrix<T> a, int64_t top, const T* v, const T* w, const T* next,
                     T* sum) {
  std::array<T, kCount> of_v;
  std::array<T, kCount> of_w;
  std::array<T, kCount> weights;
  std::array<InnerProduct<T>, kCount> mirrored;
  for (int r = 0; r < kCount; ++r) {
    of_v[r] = -Conj(w[top + r]);
    of_w[r] = -Conj(v[top + r]);
    weights[r] = next[top + r];
  }
  const auto step = [&](int64_t j, bool has_mirror) {
    const Vector<T> v_j = Load(v + j);
    const Vector<T> w_j = Load(w + j);
    const Vector<T> next_j = Load(next + j);
    Vector<T> total = Load(sum + j);
#pragma unroll
    for (int r = 0; r < kCount; ++r) {
      T* const place = a.Row(top + r) + j;
      const Vector<T> x = AddScaled(AddScaled(Load(place), of_v[r], v_j), of_w[r], w_j);
      Store(place, x);
      total = AddScaled(total, weights[r], x);
      if (has_mirror) mirrored[r].Add(x, next_j);
    }
    Store(sum + j, total);
  };
  const int64_t diagonal = AlignedDown<T>(top);
  for (int64_t j = diagonal + kLanes<T>; j < a.columns; j += kLanes<T>) step(j, true);
  step(diagonal, false);
  if (diagonal + kLanes<T> >= a.columns) return;
  // One store of a whole vector, which the next rows can load without waiting.
  Vector<T> totals{};
  for (int r = 0; r < kCount; ++r) {
    const T total = mirrored[r].Total();
    const auto lane = static_cast<Real<T>>((top + r - diagonal) * kParts<T>);
    if constexpr (kIsComplex<T>) totals = Iota<Vector<T>>() == lane + 1 ? total.im : totals;
    totals = Iota<Vector<T>>() == lane ? Re(total) : totals;
  }
  Store(sum + diagonal, Load(sum + diagonal) + totals);
}

// One step of a bidiagonalisation, as it applies to the rows below.
template <typename T>
struct TwoReflectors {
  const T* u;  // The left one subtracts u y.
  const T* y;
  const T* v_bar;  // The conjugate of the right one's vector.
  T tau;           // Of the right one.
  T y_times_v;
  int64_t next;  // The number of the next step.
  T* column;     // Gets column `next`.
};

// Also adds each row but the next step's own, times the conjugate of its element of `column`.
template <typename T, int kCount>
void UpdateGeneral(const Matrix<T> a, int64_t top, const TwoReflectors<T> step, T* sum) {
  const int64_t from = AlignedDown<T>(step.next);
  std::array<InnerProduct<T>, kCount> products;
  for (int64_t j = from; j < a.columns; j += kLanes<T>) {
    for (int r = 0; r < kCount; ++r) {
      products[r].Add(Load(step.v_bar + j), Load(a.Row(top + r) + j));
    }
  }
  std::array<T, kCount> of_y;
  std::array<T, kCount> of_v;
  std::array<T, kCount> weights;
  for (int r = 0; r < kCount; ++r) {
    of_y[r] = -step.u[top + r];
    of_v[r] = -(step.tau * (products[r].Total() + of_y[r] * step.y_times_v));
    const T head = a.Row(top + r)[step.next] + of_y[r] * step.y[step.next] + of_v[r];
    step.column[top + r] = head;
    weights[r] = top + r == step.next ? T{} : Conj(head);
  }
  for (int64_t j = from; j < a.columns; j += kLanes<T>) {
    const Vector<T> y_j = Load(step.y + j);
    const Vector<T> v_j = Load(step.v_bar + j);
    Vector<T> total = Load(sum + j);
#pragma unroll
    for (int r = 0; r < kCount; ++r) {
      T* const place = a.Row(top + r) + j;
      const Vector<T> x = AddScaled(AddScaled(Load(place), of_y[r], y_j), of_v[r], v_j);
      Store(place, x);
      total = AddScaled(total, weights[r], x);
    }
    Store(sum + j, total);
  }
}

}  // namespace

template <typename T>
void Tridiagonalize(const WorkMatrix<T>& a, const Diagonals& out, T* taus, ThreadPool& pool) {
  const int64_t n = a.rows;
  const WorkMatrix<T> sums(kMaxParts, n);
  const WorkMatrix<T> pending(1, n);
  pending.Clear();
  T* const w = pending.data;
  const T* v = w;
  for (int64_t k = 0;; ++k) {
    T* const next = a.Row(k);
    for (int64_t j = AlignedDown<T>(k); j < n; j += kLanes<T>) {
      Store(next + j, AddScaled(AddScaled(Load(next + j), -Conj(w[k]), Load(v + j)), -Conj(v[k]),
                                Load(w + j)));
    }
    out.main[k] = Re(next[k]);
    out.beside[k] = 0;
    const int64_t rest = n - k - 1;
    if (rest == 0) return;
    const Reflector<T> reflector = MakeReflector(next + k + 1, rest);
    const int64_t from = AlignedDown<T>(k + 1);
    std::fill(next + from, next + k + 1, T{});
    out.beside[k] = reflector.beta;
    const T tau = taus[k] = reflector.tau;

    SumOverRows<T>(k + 1, n, rest * rest / 2 * int64_t{sizeof(T)}, sums, from, pool,
                   [&](int64_t top, auto count, T* sum) {
                     UpdateHermitian<T, count>(a, top, v, w, next, sum);
                   });
    v = next;
    const T* const product = sums.Row(0);
    const T of_v =
        Make<T>(-SquaredMagnitude(tau) * Re(Dot(product + from, v + from, n - from)) / 2);
    for (int64_t j = from; j < n; j += kLanes<T>) {
      const Vector<T> x =
          AddScaled(AddScaled(Vector<T>{}, tau, Load(product + j)), of_v, Load(v + j));
      Store(w + j, Iota<Vector<T>>() >= static_cast<Real<T>>((k + 1 - j) * kParts<T>) ? x : 0);
    }
  }
}

template <typename T>
void Bidiagonalize(const WorkMatrix<T>& a, const Diagonals& out, const Matrix<T>& left,
                   T* left_taus, T* right_taus, ThreadPool& pool) {
  using Limits = std::numeric_limits<Real<T>>;
  const int64_t m = a.rows;
  const int64_t n = a.columns;
  const WorkMatrix<T> sums(kMaxParts, n);
  const WorkMatrix<T> vectors(2, n);
  vectors.Clear();
  T* const y = vectors.Row(0);
  T* const v_bar = vectors.Row(1);
  std::fill_n(left.Row(0), m, T{});
  TwoReflectors<T> step{left.Row(0), y, v_bar, T{}, T{}, 0, left.Row(0)};
  for (int64_t k = 0;; ++k) {
    SumOverRows<T>(
        k, m, (m - k) * (n - k) * int64_t{sizeof(T)}, sums, AlignedDown<T>(k), pool,
        [&](int64_t top, auto count, T* sum) { UpdateGeneral<T, count>(a, top, step, sum); });
    Reflector<T> first = MakeReflector(left.Row(k) + k, m - k);
    // The sums with so small a column have lost their digits. It may as well count as reduced.
    if (Abs(first.beta) < Limits::min() / Limits::epsilon()) first.tau = first.factor = T{};
    out.main[k] = first.beta;
    out.beside[k] = 0;
    left_taus[k] = first.tau;
    const int64_t rest = n - k - 1;
    if (rest == 0) return;

    T* const v = a.Row(k);
    const int64_t from = AlignedDown<T>(k + 1);
    const auto beyond_diagonal = [&](int64_t j, Vector<T> x) {
      return Iota<Vector<T>>() >= static_cast<Real<T>>((k + 1 - j) * kParts<T>) ? x : 0;
    };
    for (int64_t j = from; j < n; j += kLanes<T>) {
      const Vector<T> row = Load(v + j);
      const Vector<T> change = AddScaled(Vector<T>{}, Conj(first.tau),
                                         AddScaled(row, Conj(first.factor), Load(sums.Row(0) + j)));
      Store(y + j, beyond_diagonal(j, change));
      Store(v + j, beyond_diagonal(j, Conjugates<T>(row - change)));
    }
    const Reflector<T> second = MakeReflector(v + k + 1, rest);
    out.beside[k] = second.beta;
    right_taus[k] = second.tau;
    for (int64_t j = from; j < n; j += kLanes<T>) Store(v_bar + j, Conjugates<T>(Load(v + j)));
    step = {left.Row(k),    y, v_bar, second.tau, Dot(v_bar + from, y + from, n - from), k + 1,
            left.Row(k + 1)};
  }
}

#define THUNKRT_INSTANTIATE(T)                                                                  \
  template void Tridiagonalize(const WorkMatrix<T>&, const Diagonals&, T*, ThreadPool&);        \
  template void Bidiagonalize(const WorkMatrix<T>&, const Diagonals&, const Matrix<T>&, T*, T*, \
                              ThreadPool&);
THUNKRT_FOR_EACH_NUMBER(THUNKRT_INSTANTIATE)

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
