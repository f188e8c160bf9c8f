// A MatrixOp goes matrix by matrix, or, if they are many and small, by stacks of them.
#include "runtime/host/algorithms/elimination.h"
#include "runtime/host/algorithms/entry_points.h"
#include "runtime/host/algorithms/spectral.h"
#include "runtime/host/algorithms/stacks.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

using enum MatrixOp::Kind;

// What both ways need to know.
struct Layout {
  explicit Layout(const MatrixOp& op)
      : m(op.rows),
        n(op.columns),
        steps(std::min(m, n)),
        u_rows(op.vectors == MatrixOp::Vectors::kNone ? 0 : m),
        u_columns(op.vectors == MatrixOp::Vectors::kFull ? m : std::min(u_rows, steps)),
        v_rows(op.vectors == MatrixOp::Vectors::kNone ? 0 : n),
        v_columns(op.vectors == MatrixOp::Vectors::kFull ? n : std::min(v_rows, steps)) {}

  int64_t m;
  int64_t n;
  int64_t steps;
  int64_t u_rows;
  int64_t u_columns;
  int64_t v_rows;
  int64_t v_columns;
};

template <typename E>
Matrix<E> AsUsed(const MatrixOp& op, Matrix<E> a) {
  a.conjugated = op.conjugated;
  return op.transposed ? a.Transposed() : a;
}

Reflection ReflectionOf(const MatrixOp& op) {
  if (op.kind == kFormQ) return Reflection::kQOnIdentity;
  return op.transposed ? Reflection::kAdjointOfQ : Reflection::kQ;
}

// Calls decompose(a, u, v) on the matrix or on its adjoint, whichever is not wide.
template <typename E>
auto DecomposeUpright(const Matrix<E>& a, const Matrix<E>& u, const Matrix<E>& v_adjoint,
                      const auto& decompose) {
  return a.rows >= a.columns ? decompose(a, u, v_adjoint.Adjoint())
                             : decompose(a.Adjoint(), v_adjoint.Adjoint(), u);
}

// LAPACK's status: the first place on the diagonal that is bad, counting from 1, or else 0.
template <typename R, typename E>
Real<E> Info(const MatrixOp& op, const Matrix<E>& factors) {
  Real<E> info{};
  for (int64_t i = std::min(factors.rows, factors.columns) - 1; i >= 0; --i) {
    const E pivot = factors.At(i, i);
    const Real<E> place = Real<E>{} + static_cast<R>(i + 1);
    if (op.kind == kLu) {
      info = IsZero(pivot) ? place : info;
    } else {
      info = Re(pivot) > 0 ? info : place;
    }
  }
  return info;
}

// Finds the arrays of one index of the batch.
class Arrays {
 public:
  Arrays(void* const* buffers, int64_t index) : buffers_(buffers), index_(index) {}

  // The next buffer, which holds `count` elements for each index. With none, there is no buffer.
  template <typename E>
  E* Next(int64_t count) {
    return count == 0 ? nullptr : static_cast<E*>(*buffers_++) + index_ * count;
  }
  template <typename E>
  Matrix<E> Next(int64_t rows, int64_t columns) {
    return {Next<E>(rows * columns), rows, columns};
  }

 private:
  void* const* buffers_;
  int64_t index_;
};

template <typename T>
void FillWithNan(const Matrix<T>& a) {
  constexpr Real<T> kNan = std::numeric_limits<Real<T>>::quiet_NaN();
  std::fill_n(a.data, a.rows * a.columns, Make<T>(kNan, kNan));
}

template <typename T>
void RunAlone(const MatrixOp& op, Arrays arrays, ThreadPool& pool) {
  using R = Real<T>;
  const auto [m, n, steps, u_rows, u_columns, v_rows, v_columns] = Layout(op);
  const Matrix<T> a = arrays.Next<T>(m, n);
  switch (op.kind) {
    case kCholesky: {
      const Matrix<T> out = arrays.Next<T>(n, n);
      const WorkMatrix<T> work(n, n);
      // The upper factor of the transpose is the transpose of the lower one.
      Copy(op.lower ? a.Transposed() : a, work, pool);
      FactorCholesky(work, pool);
      Copy(op.lower ? work.Transposed() : work.From(0, 0), out, pool);
      Share(pool, n, PassNanoseconds<T>(n * n / 2), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t first = op.lower ? i + 1 : 0;
          std::copy_n(a.Row(i) + first, op.lower ? n - first : i, out.Row(i) + first);
        }
      });
      *arrays.Next<int32_t>(1) = static_cast<int32_t>(Info<R>(op, work));
      return;
    }
    case kSolve: {
      const Matrix<T> b = arrays.Next<T>(n, op.right_columns);
      const Matrix<T> x = arrays.Next<T>(n, op.right_columns);
      // Many panels repay a copy that they can read along its rows.
      const bool copies = op.transposed && op.right_columns >= 128;
      const WorkMatrix<T> copy(copies ? n : 0, n);
      if (copies) Copy(AsUsed(op, a), copy, pool);
      return Solve(
          {copies ? copy.From(0, 0) : AsUsed(op, a), op.lower != op.transposed, op.unit_diagonal},
          b, x, pool);
    }
    case kLu:
      return WriteThroughCopy(arrays.Next<T>(m, n), pool, [&](const Matrix<T>& work) {
        auto* const pivots = arrays.Next<int32_t>(steps);
        Copy(a, work, pool);
        FactorLu(work, pivots, pool);
        for (int64_t j = 0; j < steps; ++j) ++pivots[j];
        *arrays.Next<int32_t>(1) = static_cast<int32_t>(Info<R>(op, work));
      });
    case kQr:
      return WriteThroughCopy(arrays.Next<T>(m, n), pool, [&](const Matrix<T>& work) {
        Copy(a, work, pool);
        FactorQr(work, arrays.Next<T>(steps), pool);
      });
    case kFormQ:
    case kMultiplyByQ: {
      const T* const taus = arrays.Next<T>(op.reflectors);
      const Matrix<T> b = arrays.Next<T>(m, op.right_columns);
      const Matrix<T> out = arrays.Next<T>(m, op.kind == kFormQ ? n : b.columns);
      return WriteThroughCopy(out, pool, [&](const Matrix<T>& work) {
        if (op.kind == kMultiplyByQ) Copy(b, work, pool);
        Reflect(a.Block(0, 0, m, op.reflectors), taus, work, ReflectionOf(op), pool);
      });
    }
    case kEigh: {
      const Matrix<T> vectors = arrays.Next<T>(n, n);
      const Matrix<R> values = arrays.Next<R>(1, n);
      const bool done = DecomposeHermitian(op.lower ? a : a.Adjoint(), values.data, vectors, pool);
      *arrays.Next<int32_t>(1) = done ? 0 : 1;
      if (done) return;
      FillWithNan(values);
      return FillWithNan(vectors);
    }
    case kSvd: {
      const Matrix<R> values = arrays.Next<R>(1, steps);
      auto* const info = arrays.Next<int32_t>(1);
      const Matrix<T> u = arrays.Next<T>(u_rows, u_columns);
      const Matrix<T> v_adjoint = arrays.Next<T>(v_columns, v_rows);
      const bool done = DecomposeUpright(a, u, v_adjoint, [&](auto upright, auto left, auto right) {
        return DecomposeSingular(upright, values.data, left, right, pool);
      });
      *info = done ? 0 : 1;
      if (done) return;
      FillWithNan(values);
      FillWithNan(u);
      return FillWithNan(v_adjoint);
    }
  }
}

template <typename T>
void RunStacked(const MatrixOp& op, Arrays arrays, int64_t count) {
  using R = Real<T>;
  using V = Vector<T>;
  const auto [m, n, steps, u_rows, u_columns, v_rows, v_columns] = Layout(op);
  const auto read = [&]<typename E>(const Stack<E>& stack) {
    stack.Read(arrays.Next<E>(stack.rows * stack.columns), count);
  };
  const auto write = [&]<typename E>(const Stack<E>& stack) {
    stack.Write(arrays.Next<E>(stack.rows * stack.columns), count);
  };
  const auto write_integers = [&](const V* numbers, int64_t length, int32_t offset) {
    auto* const out = arrays.Next<int32_t>(length);
    for (int64_t lane = 0; lane < count; ++lane) {
      for (int64_t i = 0; i < length; ++i) {
        out[lane * length + i] = static_cast<int32_t>(numbers[i][lane]) + offset;
      }
    }
  };
  const auto write_info = [&](V info) { write_integers(&info, 1, 0); };
  const Stack<T> a(m, n);
  read(a);
  switch (op.kind) {
    case kCholesky:
      Stacked<T>::FactorCholesky(op.lower ? a.Transposed() : a.From(0, 0));
      write(a);
      return write_info(Info<R>(op, a));
    case kSolve: {
      const Stack<T> x(n, op.right_columns);
      read(x);
      Stacked<T>::Solve(AsUsed(op, a), op.lower != op.transposed, op.unit_diagonal, x);
      return write(x);
    }
    case kLu: {
      const Scratch<V> pivots(steps);
      Stacked<T>::FactorLu(a, pivots.get());
      write(a);
      write_integers(pivots.get(), steps, 1);
      return write_info(Info<R>(op, a));
    }
    case kQr: {
      const Stack<T> taus(1, steps);
      Stacked<T>::FactorQr(a, taus.data);
      write(a);
      return write(taus);
    }
    case kFormQ:
    case kMultiplyByQ: {
      const Stack<T> taus(1, op.reflectors);
      const Stack<T> c(m, op.kind == kFormQ ? n : op.right_columns);
      read(taus);
      if (op.kind == kMultiplyByQ) read(c);
      Stacked<T>::Reflect(a.Block(0, 0, m, op.reflectors), taus.data, c, ReflectionOf(op));
      return write(c);
    }
    case kEigh: {
      const Stack<T> vectors(n, n);
      const Stack<R> values(1, n);
      for (int64_t i = 0; !op.lower && i < n; ++i) {
        for (int64_t j = 0; j < i; ++j) At(a, i, j) = Conj(At(a, j, i));
      }
      const V failed = Stacked<T>::DecomposeHermitian(a, values.data, vectors);
      write(vectors);
      write(values);
      return write_info(failed);
    }
    case kSvd: {
      const Stack<R> values(1, steps);
      const Stack<T> u(u_rows, u_columns);
      const Stack<T> v_adjoint(v_columns, v_rows);
      const V failed = DecomposeUpright(a, u, v_adjoint, [&](auto upright, auto left, auto right) {
        return Stacked<T>::DecomposeSingular(upright, values.data, left, right);
      });
      write(values);
      write_info(failed);
      write(u);
      return write(v_adjoint);
    }
  }
}

bool Iterates(const MatrixOp& op) { return op.kind == kEigh || op.kind == kSvd; }

// A stack takes as long as one matrix would without vectors, however few of its lanes are used.
template <typename T>
bool SuitsStacks(const MatrixOp& op) {
  constexpr int64_t kMaxStackBytes = 256 << 10;
  const Layout layout(op);
  const int64_t filled = std::min<int64_t>(op.batch, kLanes<Real<T>>);
  const int64_t elements = op.rows * (op.columns + op.right_columns + layout.u_columns) +
                           layout.v_rows * layout.v_columns;
  const int64_t side = std::max(layout.steps, op.right_columns);
  return elements * int64_t{sizeof(Many<T>)} <= kMaxStackBytes &&
         side <= (Iterates(op) ? 6 + 3 * filled / 2 : 4 + 2 * filled);
}

template <typename T>
Algorithm PrepareFor(const MatrixOp& op) {
  const auto elements = static_cast<double>(op.rows * (op.columns + op.right_columns));
  const auto steps = static_cast<double>(std::min(op.rows, op.columns));
  const double nanoseconds =
      std::min(1e15, static_cast<double>(op.batch) * elements * sizeof(T) *
                         (Iterates(op) ? 16 : 1) * (0.1 + steps * kParts<T> / 1000));
  const auto run = [=](void* const* buffers, ThreadPool& pool) {
    if (!SuitsStacks<T>(op)) {
      return ShareDivisible(pool, op.batch, nanoseconds, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) RunAlone<T>(op, {buffers, i}, pool);
      });
    }
    constexpr int64_t kHeight = kLanes<Real<T>>;
    Share(pool, CeilDiv(op.batch, kHeight), nanoseconds, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin * kHeight; i < end * kHeight; i += kHeight) {
        RunStacked<T>(op, {buffers, i}, std::min(kHeight, op.batch - i));
      }
    });
  };
  return {run, static_cast<int64_t>(nanoseconds)};
}

}  // namespace
}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE

thunkrt::Algorithm thunkrt::THUNKRT_ISA::Prepare(const MatrixOp& op) {
  if (op.type == ElementType::kF32) return PrepareFor<float>(op);
  if (op.type == ElementType::kF64) return PrepareFor<double>(op);
  return op.type == ElementType::kC64 ? PrepareFor<Complex<float>>(op)
                                      : PrepareFor<Complex<double>>(op);
}
