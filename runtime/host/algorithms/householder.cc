// Reflectors are applied in blocks. The product of a block is I - V S^-1 V^H, where S is the upper
// triangle of V^H V with 1 / tau on its diagonal.
#include "runtime/host/algorithms/householder.h"

#include "runtime/host/algorithms/multiply.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

constexpr int64_t kBlockSize = 48;
constexpr int64_t kLeafSize = 16;

// Reflectors in blocks of `size`, ready to be applied.
template <typename T>
class Blocks {
 public:
  Blocks(const Matrix<T>& v, const T* taus, int64_t size, ThreadPool& pool)
      : height_(v.rows),
        count_(v.columns),
        size_(size),
        blocks_(CeilDiv(count_, size)),
        memory_(blocks_ * height_ - size * blocks_ * (blocks_ - 1) / 2, std::min(size, count_)),
        inverses_(count_, memory_.columns) {
    inverses_.Clear();
    Share(pool, blocks_, ProductNanoseconds<T>(height_, count_, size),
          [&](int64_t begin, int64_t end) {
            for (int64_t b = begin; b < end; ++b) {
              Prepare(b, v.From(b * size, b * size), taus + b * size);
            }
          });
  }

  // A worker takes a panel of columns through all the blocks, so that it stays in its cache.
  void Apply(const Matrix<T>& c, Reflection reflection, ThreadPool& pool) const {
    constexpr int64_t kWidth = kPanelColumns<T>;
    const double nanoseconds = ProductNanoseconds<T>(c.rows, c.columns, 2 * count_);
    Share(pool, CeilDiv(c.columns, kWidth), nanoseconds, [&](int64_t begin, int64_t end) {
      for (int64_t j = begin * kWidth; j < end * kWidth; j += kWidth) {
        const Matrix<T> panel = c.Block(0, j, c.rows, std::min(kWidth, c.columns - j));
        const bool adjoint = reflection == Reflection::kAdjointOfQ;
        for (int64_t step = 0; step < blocks_; ++step) {
          const int64_t b = adjoint ? step : blocks_ - 1 - step;
          const bool meets_zeros =
              reflection == Reflection::kQOnIdentity && b * size_ >= j + panel.columns;
          if (!meets_zeros) ApplyBlock(b, panel.From(b * size_, 0), adjoint);
        }
      }
    });
  }

 private:
  int64_t Width(int64_t b) const { return std::min(size_, count_ - b * size_); }
  Matrix<T> Vectors(int64_t b) const {
    return memory_.Block(b * height_ - size_ * b * (b - 1) / 2, 0, height_ - b * size_, Width(b));
  }
  Matrix<T> Inverse(int64_t b) const { return inverses_.Block(b * size_, 0, Width(b), Width(b)); }

  void Prepare(int64_t b, const Matrix<T>& source, const T* taus) const {
    const Matrix<T> v = Vectors(b);
    const Matrix<T> inverse = Inverse(b);
    const int64_t count = v.columns;
    Copy(source, v);
    for (int64_t i = 0; i < count; ++i) {
      v.Row(i)[i] = Make<T>(1);
      std::fill(v.Row(i) + i + 1, v.Row(i) + count, T{});
    }
    const WorkMatrix<T> gram(count, count);
    Multiply(v.Adjoint(), v, gram, Update::kSet, NoWorkers());
    // Row by row from the bottom, which needs no division by a tau of zero.
    for (int64_t i = count - 1; i >= 0; --i) {
      for (int64_t j = i / kLanes<T> * kLanes<T>; j < count; j += kLanes<T>) {
        Vector<T> sum{};
        for (int64_t k = std::min(count, j + kLanes<T>) - 1; k > i; --k) {
          sum = AddScaled(sum, gram.Row(i)[k], Load(inverse.Row(k) + j));
        }
        Store(inverse.Row(i) + j, AddScaled(Vector<T>{}, -taus[i], sum));
      }
      inverse.Row(i)[i] = taus[i];
    }
  }

  void ApplyBlock(int64_t b, const Matrix<T>& c, bool adjoint) const {
    const Matrix<T> v = Vectors(b);
    const WorkMatrix<T> projected(v.columns, c.columns);
    const WorkMatrix<T> weights(v.columns, c.columns);
    Multiply(v.Adjoint(), c, projected, Update::kSet, NoWorkers());
    Multiply(adjoint ? Inverse(b).Adjoint() : Inverse(b), projected, weights, Update::kSet,
             NoWorkers());
    Multiply(v, weights, c, Update::kSubtract, NoWorkers());
  }

  int64_t height_;
  int64_t count_;
  int64_t size_;
  int64_t blocks_;
  WorkMatrix<T> memory_;    // Each block's V, one below the other.
  WorkMatrix<T> inverses_;  // Likewise each S^-1.
};

// Applies I - tau v v^H to each row.
template <typename T>
void ReflectRows(const T* v, T tau, const Matrix<T>& x) {
  for (int64_t i = 0; i < x.rows; ++i) {
    AddScaled(x.Row(i), -(tau * Dot(v, x.Row(i), x.columns)), v, x.columns);
  }
}

// For too few columns to fill a vector. Like the next, it goes one reflector at a time, on
// transposed copies.
template <typename T>
void ReflectNarrow(const Matrix<T>& v, const T* taus, const Matrix<T>& c, Reflection reflection) {
  const bool adjoint = reflection == Reflection::kAdjointOfQ;
  const bool is_identity = reflection == Reflection::kQOnIdentity;
  const WorkMatrix<T> columns(c.columns, c.rows);
  if (is_identity) {
    SetToIdentity(columns);
  } else {
    Copy(c.Transposed(), columns);
  }
  const WorkMatrix<T> leaf(std::min(kLeafSize, v.columns), v.rows);
  for (int64_t step = 0; step < v.columns; ++step) {
    const int64_t j = adjoint ? step : v.columns - 1 - step;
    const int64_t first = j / kLeafSize * kLeafSize;
    if (step == 0 || j == (adjoint ? first : first + kLeafSize - 1)) {
      Copy(v.From(first, first).Transposed(),
           leaf.Block(0, first, std::min(kLeafSize, v.columns - first), v.rows - first));
    }
    T* const vector = leaf.Row(j - first) + j;
    *vector = Make<T>(1);
    ReflectRows(vector, adjoint ? Conj(taus[j]) : taus[j], columns.From(is_identity ? j : 0, j));
  }
  Copy(columns.Transposed(), c);
}

template <typename T>
void FactorQrLeaf(const Matrix<T>& a, T* taus) {
  const WorkMatrix<T> columns(a.columns, a.rows);
  Copy(a.Transposed(), columns);
  for (int64_t j = 0; j < std::min(a.rows, a.columns); ++j) {
    T* const v = columns.Row(j) + j;
    const int64_t count = a.rows - j;
    const Reflector<T> reflector = MakeReflector(v, count);
    ReflectRows(v, Conj(reflector.tau), columns.From(j + 1, j));
    taus[j] = reflector.tau;
    *v = Make<T>(reflector.beta);
  }
  Copy(columns.Transposed(), a);
}

template <typename T>
void FactorQrInBlocks(const Matrix<T>& a, T* taus, int64_t size, ThreadPool& pool) {
  const int64_t steps = std::min(a.rows, a.columns);
  for (int64_t j = 0; j < steps; j += size) {
    const Matrix<T> block = a.Block(j, j, a.rows - j, std::min(size, steps - j));
    if (size == kLeafSize) {
      FactorQrLeaf(block, taus + j);
    } else {
      FactorQrInBlocks(block, taus + j, kLeafSize, pool);
    }
    if (j + block.columns < a.columns) {
      Blocks<T>(block, taus + j, size, pool)
          .Apply(a.From(j, j + block.columns), Reflection::kAdjointOfQ, pool);
    }
  }
}

}  // namespace

template <typename T>
Reflector<T> MakeReflector(T* x, int64_t count) {
  using R = Real<T>;
  using Limits = std::numeric_limits<R>;
  constexpr R kLeastSafe = Limits::min() / Limits::epsilon() / Limits::epsilon();
  R tail = Re(Dot(x + 1, x + 1, count - 1));
  R scale = 1;
  if (!(tail >= kLeastSafe && tail + SquaredMagnitude(*x) <= 1 / kLeastSafe)) {
    scale = PowerOfTwoNear<R>(LargestPart(x, count));
    Scale(x, Make<T>(1 / scale), count);
    tail = Re(Dot(x + 1, x + 1, count - 1));
  }
  Reflector<T> reflector(*x, tail);
  Scale(x + 1, reflector.factor, count - 1);
  *x = Make<T>(1);
  reflector.beta *= scale;
  reflector.factor = reflector.factor / scale;
  return reflector;
}

template <typename T>
void FactorQr(const Matrix<T>& a, T* taus, ThreadPool& pool) {
  FactorQrInBlocks(a, taus, kBlockSize, pool);
}

template <typename T>
void Reflect(const Matrix<T>& v, const T* taus, const Matrix<T>& c, Reflection reflection,
             ThreadPool& pool) {
  if (c.columns <= std::max(kLanes<T> * 3 / 4, 4)) return ReflectNarrow(v, taus, c, reflection);
  if (reflection == Reflection::kQOnIdentity) SetToIdentity(c);
  // A large block takes long to set up.
  Blocks<T>(v, taus, c.columns >= 4 * kBlockSize ? kBlockSize : kLeafSize, pool)
      .Apply(c, reflection, pool);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define THUNKRT_INSTANTIATE(T)                               \
  template Reflector<T> MakeReflector(T*, int64_t);          \
  template void FactorQr(const Matrix<T>&, T*, ThreadPool&); \
  template void Reflect(const Matrix<T>&, const T*, const Matrix<T>&, Reflection, ThreadPool&);
// NOLINTEND(bugprone-macro-parentheses)
THUNKRT_FOR_EACH_NUMBER(THUNKRT_INSTANTIATE)

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
