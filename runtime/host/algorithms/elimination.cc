// The factorisations halve their matrix again and again, which leaves most of the work to products.
#include "runtime/host/algorithms/elimination.h"

#include "runtime/host/algorithms/multiply.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

constexpr int64_t kLeafSize = 16;

// A whole number of leaves.
int64_t FirstHalf(int64_t count) { return RoundUp(count / 2, kLeafSize); }

// With vectors along the rows or the columns of `a`, whichever are contiguous.
template <typename T>
void SolveColumn(const Triangle<T>& triangle, const Matrix<T>& b, const Matrix<T>& x) {
  const auto& [a, lower, unit_diagonal] = triangle;
  const int64_t n = a.rows;
  const bool by_rows = a.column_stride == 1;
  // Dot() conjugates what is stored, and AddScaled() does not. If that is the wrong way round, this
  // solves the conjugate system.
  const bool conjugates = by_rows != a.conjugated;
  const auto adjusted = [&](T value) { return conjugates ? Conj(value) : value; };
  const Scratch<T> y(n);
  for (int64_t i = 0; i < n; ++i) y[i] = adjusted(b.At(i, 0));
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = lower ? step : n - 1 - step;
    const int64_t first = lower == by_rows ? 0 : i + 1;
    const int64_t count = lower == by_rows ? i : n - first;
    if (by_rows) y[i] -= Dot(a.Row(i) + first, &y[first], count);
    if (!unit_diagonal) y[i] = Divide(y[i], adjusted(a.At(i, i)));
    if (!by_rows) AddScaled(&y[first], -y[i], a.data + i * a.column_stride + first, count);
  }
  for (int64_t i = 0; i < n; ++i) *x.Row(i) = adjusted(y[i]);
}

// The rows that are solved are at once the panel with which the next tile of rows is updated.
template <typename T>
void SolvePanel(const Triangle<T>& triangle, const Matrix<T>& b, const Matrix<T>& x) {
  const auto [a, lower, unit_diagonal] = triangle;
  const int64_t n = a.rows;
  const Scratch<T> memory(n * Panel<T>::kRowStride);
  const Panel<T> panel(memory.get(), n, x.columns);
  panel.Fill(b);
  for (int64_t done = 0; done < n; done += kTileRows) {
    const int64_t height = std::min(kTileRows, n - done);
    const int64_t top = lower ? done : n - done - height;
    const int64_t solved = lower ? 0 : n - done;
    if (done > 0) {
      MultiplyPanel(a.Block(top, solved, height, done), panel.Row(solved),
                    panel.Block(top, 0, height, RoundUp(x.columns, kLanes<T>)), Update::kSubtract);
    }
    const auto row_at = [&](int64_t step) { return top + (lower ? step : height - 1 - step); };
    for (int64_t step = 0; step < height; ++step) {
      const int64_t i = row_at(step);
      for (int64_t j = 0; j < panel.columns; j += kLanes<T>) {
        Vector<T> sum = Load(panel.Row(i) + j);
        for (int64_t earlier = 0; earlier < step; ++earlier) {
          sum = AddScaled(sum, -a.At(i, row_at(earlier)), Load(panel.Row(row_at(earlier)) + j));
        }
        Store(panel.Row(i) + j, unit_diagonal ? sum : DivideEach(sum, a.At(i, i)));
      }
      panel.Finish(i, a.conjugated);
    }
  }
  Copy(panel, x);
}

template <typename T>
void FactorCholeskyLeaf(const Matrix<T> a) {
  for (int64_t i = 0; i < a.rows; ++i) {
    T* const row = a.Row(i);
    Real<T> square = Re(row[i]);
    for (int64_t k = 0; k < i; ++k) square -= SquaredMagnitude(a.Row(k)[i]);
    const Real<T> pivot = square > 0 ? Sqrt(square) : std::numeric_limits<Real<T>>::quiet_NaN();
    ForVectors<T>(i / kLanes<T> * kLanes<T>, a.columns, [&](int64_t j, const auto& memory) {
      Vector<T> sum = memory.Load(row + j);
      for (int64_t k = 0; k < i; ++k) {
        sum = AddScaled(sum, -Conj(a.Row(k)[i]), memory.Load(a.Row(k) + j));
      }
      memory.Store(row + j, sum / pivot);
    });
    row[i] = Make<T>(pivot);
  }
}

template <typename T>
int64_t ChoosePivot(const T* column, int64_t begin, int64_t end) {
  const auto merits = [&](int64_t i, const auto& memory) {
    const Vector<T> parts = Abs(memory.Load(column + i));
    return Max(Vector<T>{}, kIsComplex<T> ? parts + SwapParts(parts) : parts);
  };
  Vector<T> greatest{};
  ForVectors<T>(begin, end, [&](int64_t i, const auto& memory) {
    greatest = Max(greatest, merits(i, memory));
  });
  const Real<T> best = __builtin_reduce_max(greatest);
  for (int64_t i = begin;; i += kLanes<T>) {
    const Partial<T> memory(std::min<int64_t>(end - i, kLanes<T>));
    const uint64_t found = Bits(merits(i, memory) == best);
    if (found != 0) return i + std::countr_zero(found) / kParts<T>;
  }
}

// Works on a transposed copy, in which columns are contiguous. Rows are swapped in all of `a`.
template <typename T>
void FactorLuLeaf(const Matrix<T>& a, int64_t first, int64_t count, int32_t* pivots) {
  const Matrix<T> leaf = a.Block(first, first, a.rows - first, count);
  const WorkMatrix<T> work(count, leaf.rows);
  const Matrix<T> columns = work;
  Copy(leaf.Transposed(), columns);
  for (int64_t j = 0; j < count; ++j) {
    T* const column = columns.Row(j);
    const int64_t chosen = ChoosePivot(column, j, leaf.rows);
    pivots[first + j] = static_cast<int32_t>(first + chosen);
    std::array<T, kLeafSize> factors;
    for (int64_t c = 0; c < count; ++c) {
      std::swap(columns.Row(c)[j], columns.Row(c)[chosen]);
      factors[c] = -columns.Row(c)[j];
    }
    if (chosen != j) {
      T* const one = a.Row(first + j);
      T* const other = a.Row(first + chosen);
      ForVectors<T>(0, a.columns, [&](int64_t c, const auto& memory) {
        const Vector<T> old = memory.Load(one + c);
        memory.Store(one + c, memory.Load(other + c));
        memory.Store(other + c, old);
      });
    }
    // Under a pivot of zero there is nothing to eliminate.
    const T pivot = IsZero(column[j]) ? Make<T>(1) : column[j];
    // Aligned vectors, of which the first leaves the rows up to j as they are.
    const int64_t start = (j + 1) / kLanes<T> * kLanes<T>;
    for (int64_t i = start; i < leaf.rows; i += kLanes<T>) {
      const auto below = Iota<Vector<T>>() >= static_cast<Real<T>>((j + 1 - i) * kParts<T>);
      const Partial<T> memory(std::min<int64_t>(leaf.rows - i, kLanes<T>));
      const Vector<T> old = memory.Load(column + i);
      const Vector<T> multipliers = DivideEach(old, pivot);
      Store(column + i, below ? multipliers : old);
      for (int64_t c = j + 1; c < count; ++c) {
        const Vector<T> x = memory.Load(columns.Row(c) + i);
        Store(columns.Row(c) + i, below ? AddScaled(x, factors[c], multipliers) : x);
      }
    }
  }
  Copy(columns.Transposed(), leaf);
}

// With the `count` columns from `first` factored, this brings the next `more` up to date.
template <typename T>
void Eliminate(const Matrix<T>& a, int64_t first, int64_t count, int64_t more, ThreadPool& pool) {
  const int64_t next = first + count;
  const Matrix<T> u = a.Block(first, next, count, more);
  Solve({a.Block(first, first, count, count), true, true}, u, u, pool);
  Multiply(a.Block(next, first, a.rows - next, count), u, a.Block(next, next, a.rows - next, more),
           Update::kSubtract, pool);
}

template <typename T>
void FactorLuColumns(const Matrix<T>& a, int64_t first, int64_t count, int32_t* pivots,
                     ThreadPool& pool) {
  if (count <= kLeafSize) return FactorLuLeaf(a, first, count, pivots);
  const int64_t half = FirstHalf(count);
  FactorLuColumns(a, first, half, pivots, pool);
  Eliminate(a, first, half, count - half, pool);
  FactorLuColumns(a, first + half, count - half, pivots, pool);
}

}  // namespace

template <typename T>
void Solve(const Triangle<T>& a, const Matrix<T>& b, const Matrix<T>& x, ThreadPool& pool) {
  const bool is_narrow = x.columns * 4 <= std::max(kLanes<T>, 4);
  const int64_t width = is_narrow ? 1 : kPanelColumns<T>;
  const double nanoseconds =
      ProductNanoseconds<T>(x.rows, std::max<int64_t>(x.columns, kLanes<T>), x.rows / 2 + 32);
  Share(pool, CeilDiv(x.columns, width), nanoseconds, [&](int64_t begin, int64_t end) {
    for (int64_t j = begin * width; j < end * width; j += width) {
      const Matrix<T> part = x.Block(0, j, x.rows, std::min(width, x.columns - j));
      (is_narrow ? SolveColumn<T> : SolvePanel<T>)(a, b.From(0, j), part);
    }
  });
}

template <typename T>
void FactorCholesky(const Matrix<T>& a, ThreadPool& pool) {
  if (a.rows <= 2 * kLeafSize) return FactorCholeskyLeaf(a);
  const int64_t half = FirstHalf(a.rows);
  const Matrix<T> corner = a.Block(0, 0, half, half);
  const Matrix<T> side = a.Block(0, half, half, a.rows - half);
  FactorCholesky(corner, pool);
  Solve({corner.Adjoint(), true}, side, side, pool);
  Multiply(side.Adjoint(), side, a.From(half, half), Update::kSubtractFromUpper, pool);
  FactorCholesky(a.From(half, half), pool);
}

template <typename T>
void FactorLu(const Matrix<T>& a, int32_t* pivots, ThreadPool& pool) {
  const int64_t steps = std::min(a.rows, a.columns);
  FactorLuColumns(a, 0, steps, pivots, pool);
  if (steps < a.columns) Eliminate(a, 0, steps, a.columns - steps, pool);
}

#define THUNKRT_INSTANTIATE(T)                                                              \
  template void Solve(const Triangle<T>&, const Matrix<T>&, const Matrix<T>&, ThreadPool&); \
  template void FactorCholesky(const Matrix<T>&, ThreadPool&);                              \
  template void FactorLu(const Matrix<T>&, int32_t*, ThreadPool&);
THUNKRT_FOR_EACH_NUMBER(THUNKRT_INSTANTIATE)

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
