#include "runtime/host/algorithms/multiply.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

// A panel stays in the first-level cache while the rows of `a` pass by.
constexpr int64_t kPanelBytes = 24 << 10;
constexpr int64_t kTaskRows = 32 * kTileRows;

template <typename T, int kVectors>
void MultiplyTiles(const Matrix<T> a, const T* panel, const Matrix<T> c, Update update) {
  using R = Real<T>;
  const Partial<T> tail(c.columns - (kVectors - 1) * kLanes<T>);
  const R sign = update == Update::kSet || update == Update::kAdd ? 1 : -1;
  for (int64_t top = 0; top < c.rows; top += kTileRows) {
    const int64_t height = std::min(kTileRows, c.rows - top);
    std::array<const R*, kTileRows> rows;
    for (int64_t i = 0; i < kTileRows; ++i) {
      rows[i] = reinterpret_cast<const R*>(a.Row(top + std::min(i, height - 1)));
    }
    std::array<std::array<Vector<T>, kVectors>, kTileRows> sums = {};
    const T* next = panel;
    for (int64_t k = 0, at = 0; k < a.columns; ++k, at += a.column_stride * kParts<T>) {
#pragma unroll
      for (int part = 0; part < kParts<T>; ++part, next += kPanelColumns<T>) {
#pragma unroll
        for (int i = 0; i < kTileRows; ++i) {
#pragma unroll
          for (int v = 0; v < kVectors; ++v) {
            sums[i][v] += rows[i][at + part] * Load(next + v * kLanes<T>);
          }
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kTileRows; ++i) {
      if (i >= height) break;
      const auto finish = [&](int v, const auto& memory) {
        T* const out = c.Row(top + i) + v * kLanes<T>;
        memory.Store(out,
                     update == Update::kSet ? sums[i][v] : memory.Load(out) + sign * sums[i][v]);
      };
#pragma unroll
      for (int v = 0; v < kVectors - 1; ++v) finish(v, Whole<T>());
      if (c.columns == kVectors * kLanes<T>) {
        finish(kVectors - 1, Whole<T>());
      } else {
        finish(kVectors - 1, tail);
      }
    }
  }
}

template <typename T, int kVectors = kPanelColumns<T> / kLanes<T>>
void MultiplyNarrowest(const Matrix<T>& a, const T* panel, const Matrix<T>& c, Update update) {
  if constexpr (kVectors > 1) {
    if (c.columns <= (kVectors - 1) * kLanes<T>) {
      return MultiplyNarrowest<T, kVectors - 1>(a, panel, c, update);
    }
  }
  MultiplyTiles<T, kVectors>(a, panel, c, update);
}

// `c` is at most a panel wide.
template <typename T>
void MultiplyColumns(const Matrix<T>& a, const Matrix<T>& b, const Matrix<T>& c, Update update) {
  constexpr int64_t kMaxDepth = kPanelBytes / sizeof(T) / Panel<T>::kRowStride;
  alignas(kVectorBytes) std::array<T, kPanelBytes / sizeof(T)> memory;
  const int64_t parts = std::max<int64_t>(CeilDiv(a.columns, kMaxDepth), 1);
  const int64_t step = RoundUp(CeilDiv(a.columns, parts), kLanes<T>);
  int64_t k = 0;
  do {
    const Panel<T> panel(memory.data(), std::min(step, a.columns - k), c.columns);
    panel.Fill(b.From(k, 0));
    for (int64_t row = 0; row < panel.rows; ++row) panel.Finish(row, a.conjugated);
    MultiplyPanel(a.Block(0, k, c.rows, panel.rows), panel.data, c, update);
    if (update == Update::kSet) update = Update::kAdd;
    k += step;
  } while (k < a.columns);
}

}  // namespace

template <typename T>
void Panel<T>::Fill(const Matrix<T>& b) const {
  if (const int64_t whole = this->columns / kLanes<T> * kLanes<T>; whole < this->columns) {
    for (int64_t i = 0; i < this->rows; ++i) Store(this->Row(i) + whole, Vector<T>{});
  }
  Copy(b, *this);
}

template <typename T>
void MultiplyPanel(const Matrix<T>& a, const T* panel, const Matrix<T>& c, Update update) {
  MultiplyNarrowest(a, panel, c, update);
}

template <typename T>
void Multiply(const Matrix<T>& a, const Matrix<T>& b, const Matrix<T>& c, Update update,
              ThreadPool& pool) {
  if (c.rows == 0 || c.columns == 0) return;
  const int64_t panels = CeilDiv(c.columns, kPanelColumns<T>);
  const int64_t bands = CeilDiv(c.rows, kTaskRows);
  const int64_t band_rows = RoundUp(CeilDiv(c.rows, bands), kTileRows);
  Share(pool, bands * panels, ProductNanoseconds<T>(c.rows, c.columns, a.columns),
        [&](int64_t begin, int64_t end) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t top = task / panels * band_rows;
            const int64_t left = task % panels * kPanelColumns<T>;
            const int64_t right = std::min(left + kPanelColumns<T>, c.columns);
            int64_t bottom = std::min(top + band_rows, c.rows);
            if (update == Update::kSubtractFromUpper) bottom = std::min(bottom, right);
            if (bottom <= top) continue;
            MultiplyColumns(a.From(top, 0), b.From(0, left),
                            c.Block(top, left, bottom - top, right - left), update);
          }
        });
}

#define THUNKRT_INSTANTIATE(T)                                                       \
  template struct Panel<T>;                                                          \
  template void MultiplyPanel(const Matrix<T>&, const T*, const Matrix<T>&, Update); \
  template void Multiply(const Matrix<T>&, const Matrix<T>&, const Matrix<T>&, Update, ThreadPool&);
THUNKRT_FOR_EACH_NUMBER(THUNKRT_INSTANTIATE)

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
