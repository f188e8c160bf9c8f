#include "runtime/host/algorithms/matrix.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

template <typename T>
[[gnu::always_inline]] inline void CopySquare(const Matrix<T> from, const Matrix<T> to,
                                              const auto& reading, const auto& writing) {
  std::array<Vector<T>, kLanes<T>> lines;
#pragma unroll
  for (int j = 0; j < kLanes<T>; ++j) {
    lines[j] = j < to.columns ? reading.Load(from.data + j * from.column_stride) : Vector<T>{};
  }
  Transpose<T>(lines);
#pragma unroll
  for (int i = 0; i < kLanes<T>; ++i) {
    if (i < to.rows) writing.Store(to.Row(i), from.conjugated ? Conjugates<T>(lines[i]) : lines[i]);
  }
}

template <typename T>
void CopyTransposing(const Matrix<T> from, const Matrix<T> to) {
  constexpr int64_t kSide = kLanes<T>;
  for (int64_t i = 0; i < to.rows; i += kSide) {
    const int64_t height = std::min(kSide, to.rows - i);
    for (int64_t j = 0; j < to.columns; j += kSide) {
      const int64_t width = std::min(kSide, to.columns - j);
      if (height == kSide && width == kSide) {
        CopySquare(from.From(i, j), to.Block(i, j, kSide, kSide), Whole<T>(), Whole<T>());
      } else {
        CopySquare(from.From(i, j), to.Block(i, j, height, width), Partial<T>(height),
                   Partial<T>(width));
      }
    }
  }
}

}  // namespace

template <typename T>
void Copy(const Matrix<T>& from, const Matrix<T>& to) {
  if (from.column_stride != 1) return CopyTransposing(from, to);
  if (to.rows > 1 && from.row_stride == to.columns && to.row_stride == to.columns) {
    const int64_t count = to.rows * to.columns;
    return Copy<T>({from.data, 1, count, count, 1, from.conjugated}, {to.data, 1, count});
  }
  const bool conjugated = from.conjugated;
  for (int64_t i = 0; i < to.rows; ++i) {
    const T* const in = from.Row(i);
    T* const out = to.Row(i);
    ForVectors<T>(0, to.columns, [&](int64_t j, const auto& memory) {
      const Vector<T> x = memory.Load(in + j);
      memory.Store(out + j, conjugated ? Conjugates<T>(x) : x);
    });
  }
}

template <typename T>
void Copy(const Matrix<T>& from, const Matrix<T>& to, ThreadPool& pool) {
  constexpr int64_t kBand = 16;
  Share(pool, CeilDiv(to.rows, kBand), PassNanoseconds<T>(to.rows * to.columns),
        [&](int64_t begin, int64_t end) {
          const int64_t first = begin * kBand;
          const int64_t rows = std::min(end * kBand, to.rows) - first;
          Copy(from.From(first, 0), to.Block(first, 0, rows, to.columns));
        });
}

#define THUNKRT_INSTANTIATE(T)                            \
  template void Copy(const Matrix<T>&, const Matrix<T>&); \
  template void Copy(const Matrix<T>&, const Matrix<T>&, ThreadPool&);
THUNKRT_FOR_EACH_NUMBER(THUNKRT_INSTANTIATE)

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
