// Reflectors are applied in blocks. The product of a block is I - V S^-1 V^H, where S is the upper
// triangle of V^H V with 1 / tau on its diagonal.
#include "runtime/host/algorithms/householder.h"

#include "runtime/host/algorithms/multiply.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

constexpr int64_t kBlockSize = 48;
constexpr int64_t kLeafSize = 16;

// Some neighbouring reflectors, ready to be applied.
template <typename T>
class Block {
 public:
  Block(const Matrix<T>& v, const T* taus, ThreadPool& pool)
      : v_(v.rows, v.columns), t_(v.columns, v.columns) {
    const int64_t count = v.columns;
    Copy(v, v_);
    for (int64_t i = 0; i < count; ++i) {
      v_.Row(i)[i] = Make<T>(1);
      std::fill(v_.Row(i) + i + 1, v_.Row(i) + count, T{});
    }
    const WorkMatrix<T> gram(count, count);
    Multiply(v_.Adjoint(), v_, gram, Update::kSet, pool);
    // S^-1 row by row from the bottom, which needs no division by a tau of zero.
    t_.Clear();
    for (int64_t i = count - 1; i >= 0; --i) {
      for (int64_t j = i / kLanes<T> * kLanes<T>; j < count; j += kLanes<T>) {
        Vector<T> sum{};
        for (int64_t k = std::min(count, j + kLanes<T>) - 1; k > i; --k) {
          sum = AddScaled(sum, gram.Row(i)[k], Load(t_.Row(k) + j));
        }
        Store(t_.Row(i) + j, AddScaled(Vector<T>{}, -taus[i], sum));
      }
      t_.Row(i)[i] = taus[i];
    }
  }

  void Apply(const Matrix<T>& c, bool adjoint, ThreadPool& pool) const {
    constexpr int64_t kWidth = kPanelColumns<T>;
    const int64_t count = t_.rows;
    const double nanoseconds = ProductNanoseconds<T>(c.rows, c.columns, 2 * count);
    Share(pool, CeilDiv(c.columns, kWidth), nanoseconds, [&](int64_t begin, int64_t end) {
      for (int64_t j = begin * kWidth; j < end * kWidth; j += kWidth) {
        const Matrix<T> part = c.Block(0, j, c.rows, std::min(kWidth, c.columns - j));
        const WorkMatrix<T> projected(count, part.columns);
        const WorkMatrix<T> weights(count, part.columns);
        Multiply(v_.Adjoint(), part, projected, Update::kSet, pool);
        Multiply(adjoint ? t_.Adjoint() : t_.From(0, 0), projected, weights, Update::kSet, pool);
        Multiply(v_, weights, part, Update::kSubtract, pool);
      }
    });
  }

 private:
  WorkMatrix<T> v_;
  WorkMatrix<T> t_;
};

// One reflector at a time, on a transposed copy.
template <typename T>
void FactorQrLeaf(const Matrix<T>& a, T* taus) {
  const WorkMatrix<T> columns(a.columns, a.rows);
  Copy(a.Transposed(), columns);
  for (int64_t j = 0; j < std::min(a.rows, a.columns); ++j) {
    T* const v = columns.Row(j) + j;
    const int64_t count = a.rows - j;
    const Reflector<T> reflector = MakeReflector(v, count);
    for (int64_t c = j + 1; c < a.columns; ++c) {
      T* const x = columns.Row(c) + j;
      AddScaled(x, -(Conj(reflector.tau) * Dot(v, x, count)), v, count);
    }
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
      Block<T>(block, taus + j, pool).Apply(a.From(j, j + block.columns), true, pool);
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
  const bool adjoint = reflection == Reflection::kAdjointOfQ;
  if (reflection == Reflection::kQOnIdentity) SetToIdentity(c);
  // A large block takes long to set up.
  const int64_t size = c.columns >= 4 * kBlockSize ? kBlockSize : kLeafSize;
  const int64_t blocks = CeilDiv(v.columns, size);
  for (int64_t step = 0; step < blocks; ++step) {
    const int64_t j = (adjoint ? step : blocks - 1 - step) * size;
    Block<T>(v.Block(j, j, v.rows - j, std::min(size, v.columns - j)), taus + j, pool)
        .Apply(c.From(j, reflection == Reflection::kQOnIdentity ? j : 0), adjoint, pool);
  }
}

#define THUNKRT_INSTANTIATE(T)                               \
  template Reflector<T> MakeReflector(T*, int64_t);          \
  template void FactorQr(const Matrix<T>&, T*, ThreadPool&); \
  template void Reflect(const Matrix<T>&, const T*, const Matrix<T>&, Reflection, ThreadPool&);
THUNKRT_FOR_EACH_NUMBER(THUNKRT_INSTANTIATE)

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
