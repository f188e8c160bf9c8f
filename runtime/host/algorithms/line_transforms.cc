// Everything comes down to a LaneTransform. Its lanes are neighbouring columns, or neighbouring
// rows, or the columns of one long row that is folded into a matrix.
#include "runtime/host/algorithms/line_transforms.h"

#include "runtime/host/algorithms/lane_transform.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

// Bounds a thread's scratch memory. Its square covers the padding of the longest line.
constexpr int64_t kMaxLaneLength = 1 << 16;
// For each element, to bring it into lanes and back.
constexpr double kColumnCycles = 6;
constexpr double kRowCycles = 12;

template <typename R>
using Element = Complex<Vector<R>>;

template <typename R>
double TransformNanoseconds(int64_t n, int64_t count) {
  return static_cast<double>(n * count) * (8 + std::bit_width(static_cast<uint64_t>(n))) /
         (3 * kLanes<R>);
}

// Calls body(first, width, data) for each vector's worth of `lines`, with room for `transform`.
template <typename R>
void ForLaneGroups(const LaneTransform<R>& transform, int64_t lines, ThreadPool& pool,
                   const auto& body) {
  Share(pool, CeilDiv(lines, kLanes<R>), TransformNanoseconds<R>(transform.room(), lines),
        [&](int64_t begin, int64_t end) {
          const Scratch<Element<R>> data(transform.room());
          for (int64_t first = begin * kLanes<R>; first < end * kLanes<R>; first += kLanes<R>) {
            body(first, std::min<int64_t>(kLanes<R>, lines - first), data.get());
          }
        });
}

// Calls `body` with the ways to reach the two vectors that `width` complex numbers take.
template <typename R>
void WithHalves(int64_t width, const auto& body) {
  using C = Complex<R>;
  if (width == kLanes<R>) return body(Whole<C>(), Whole<C>());
  body(Partial<C>(width), Partial<C>(width - kLanes<C>));
}

template <typename R>
void ReadColumns(const Matrix<Complex<R>> in, Element<R>* data) {
  WithHalves<R>(in.columns, [&](const auto& low, const auto& high) {
    for (int64_t i = 0; i < in.rows; ++i) {
      const Vector<R> a = low.Load(in.Row(i));
      const Vector<R> b = high.Load(in.Row(i) + kLanes<Complex<R>>);
      data[i] = {Shuffle(a, b, [](int j) { return 2 * j; }),
                 Shuffle(a, b, [](int j) { return 2 * j + 1; })};
    }
  });
}

template <typename R>
void WriteColumns(const Element<R>* data, const int32_t* places, R scale,
                  const Matrix<Complex<R>> out) {
  constexpr int kCount = kLanes<R>;
  WithHalves<R>(out.columns, [&](const auto& low, const auto& high) {
    for (int64_t i = 0; i < out.rows; ++i) {
      const auto [re, im] = data[places[i]] * scale;
      low.Store(out.Row(i), Shuffle(re, im, [](int j) { return j / 2 + j % 2 * kCount; }));
      high.Store(out.Row(i) + kCount / 2,
                 Shuffle(re, im, [](int j) { return (kCount + j) / 2 + j % 2 * kCount; }));
    }
  });
}

// Row i of `out` gets lane i of element(0), element(1) and so on.
template <typename R>
void WriteRows(const Matrix<Complex<R>> out, const auto& element) {
  using C = Complex<R>;
  ForVectors<C>(0, out.columns, [&](int64_t first, const auto& memory) {
    std::array<Vector<R>, kLanes<R>> square;
#pragma unroll
    for (int j = 0; j < kLanes<C>; ++j) {
      const Element<R> x = element(std::min(first + j, out.columns - 1));
      square[2 * j] = x.re;
      square[2 * j + 1] = x.im;
    }
    Transpose<R>(square);
#pragma unroll
    for (int i = 0; i < kLanes<R>; ++i) {
      if (i < out.rows) memory.Store(out.Row(i) + first, square[i]);
    }
  });
}

template <typename R>
class ColumnsInLanes final : public LineTransform<R> {
 public:
  ColumnsInLanes(int64_t n, bool inverse) : lanes_(n, inverse) {}

  int64_t group() const override { return kLanes<R>; }
  double Nanoseconds(int64_t lines) const override {
    return TransformNanoseconds<R>(lanes_.room(), lines);
  }
  void Run(const Matrix<Complex<R>>& in, const Matrix<Complex<R>>& out, R scale,
           ThreadPool& pool) const override {
    ForLaneGroups(lanes_, in.columns, pool, [&](int64_t first, int64_t width, Element<R>* data) {
      ReadColumns(in.Block(0, first, in.rows, width), data);
      lanes_.Run(data);
      WriteColumns(data, lanes_.places(), scale, out.Block(0, first, in.rows, width));
    });
  }

 private:
  LaneTransform<R> lanes_;
};

template <typename R>
class RowsInLanes final : public LineTransform<R> {
 public:
  RowsInLanes(int64_t n, bool inverse) : lanes_(n, inverse) {}

  int64_t group() const override { return kLanes<R>; }
  double Nanoseconds(int64_t lines) const override {
    return TransformNanoseconds<R>(lanes_.room(), lines);
  }
  void Run(const Matrix<Complex<R>>& in, const Matrix<Complex<R>>& out, R scale,
           ThreadPool& pool) const override {
    const int64_t n = in.columns;
    const int32_t* const places = lanes_.places();
    ForLaneGroups(lanes_, in.rows, pool, [&](int64_t first, int64_t height, Element<R>* data) {
      if (height < kLanes<R>) std::fill_n(data, n, Element<R>{});
      const Matrix<R> parts{&in.Row(first)->re, height, 2 * n, 2 * in.row_stride};
      Copy(parts.Transposed(), Matrix<R>{reinterpret_cast<R*>(data), 2 * n, height, kLanes<R>});
      lanes_.Run(data);
      WriteRows(out.Block(first, 0, height, n), [=](int64_t k) { return data[places[k]] * scale; });
    });
  }

 private:
  LaneTransform<R> lanes_;
};

// For those that take one row at a time.
template <typename R>
class RowByRow : public LineTransform<R> {
 public:
  int64_t group() const final { return 1; }
  void Run(const Matrix<Complex<R>>& in, const Matrix<Complex<R>>& out, R scale,
           ThreadPool& pool) const final {
    ShareDivisible(pool, in.rows, this->Nanoseconds(in.rows), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        RunRow(in.Row(i), out.Row(i), scale, pool);
      }
    });
  }

  virtual void RunRow(Complex<R>* in, Complex<R>* out, R scale, ThreadPool& pool) const = 0;
};

// A row is a matrix of `height` rows. Its columns are transformed, twiddled and written as rows.
// The columns of that are transformed in place.
template <typename R>
class FoldedRows final : public RowByRow<R> {
 public:
  FoldedRows(int64_t n, int64_t height, bool inverse)
      : height_(height), width_(n / height), first_(height, inverse), second_(width_, inverse) {
    const UnitRoots roots(n, inverse);
    of_lane_.resize(height);
    of_group_.reserve(CeilDiv(width_, kLanes<R>) * height);
    for (int64_t k = 0; k < height; ++k) {
      for (int lane = 0; lane < std::min<int64_t>(kLanes<R>, width_); ++lane) {
        const Complex<R> root = roots.At<R>(k * lane);
        of_lane_[k].re[lane] = root.re;
        of_lane_[k].im[lane] = root.im;
      }
    }
    for (int64_t j = 0; j < width_; j += kLanes<R>) {
      for (int64_t k = 0; k < height; ++k) of_group_.push_back(roots.At<R>(k * j));
    }
  }

  double Nanoseconds(int64_t lines) const override {
    return TransformNanoseconds<R>(first_.room(), width_ * lines) +
           second_.Nanoseconds(height_ * lines);
  }

  void RunRow(Complex<R>* in, Complex<R>* out, R scale, ThreadPool& pool) const override {
    const Matrix<Complex<R>> from{in, height_, width_};
    const Matrix<Complex<R>> to{out, width_, height_};
    const int32_t* const places = first_.places();
    const Element<R>* const of_lane = of_lane_.data();
    ForLaneGroups(first_, width_, pool, [&](int64_t first, int64_t count, Element<R>* data) {
      const Complex<R>* const of_group = &of_group_[first / kLanes<R> * height_];
      ReadColumns(from.Block(0, first, height_, count), data);
      first_.Run(data);
      WriteRows(to.Block(first, 0, count, height_),
                [=](int64_t k) { return data[places[k]] * (of_lane[k] * of_group[k]); });
    });
    second_.Run(to, to, scale, pool);
  }

 private:
  int64_t height_;
  int64_t width_;
  LaneTransform<R> first_;
  ColumnsInLanes<R> second_;
  // A twiddle is the product of one of each.
  std::vector<Element<R>> of_lane_;
  std::vector<Complex<R>> of_group_;
};

struct Fold {
  int64_t height = 0;
  double cycles = std::numeric_limits<double>::infinity();  // For one row.
};

template <typename R>
Fold BestFold(int64_t n) {
  const auto pass = [](int64_t length, int64_t lines, double moving) {
    return static_cast<double>(CeilDiv(lines, kLanes<R>)) *
           (LaneTransform<R>::Cost(length) + moving * static_cast<double>(length));
  };
  Fold best;
  for (int64_t small = 2; small * small <= n; ++small) {
    if (n % small != 0 || n / small > kMaxLaneLength) continue;
    for (const int64_t height : {small, n / small}) {
      const double cycles =
          200 + pass(height, n / height, kRowCycles) + pass(n / height, height, kColumnCycles);
      if (cycles < best.cycles) best = {height, cycles};
    }
  }
  return best;
}

template <typename R>
class ConvolvedRows final : public RowByRow<R> {
 public:
  using C = Complex<R>;

  ConvolvedRows(int64_t n, bool inverse)
      : length_(Chirp<R>::PaddedLength(n)),
        chirp_(n, inverse),
        padded_(length_, BestFold<R>(length_).height, false),
        spectrum_(length_) {
    padded_.RunRow(chirp_.Filter().data(), spectrum_.data(), 1, NoWorkers());
  }

  double Nanoseconds(int64_t lines) const override { return 2 * padded_.Nanoseconds(lines); }

  // The inverse transform of the padded length is the forward one between two conjugations.
  void RunRow(C* in, C* out, R scale, ThreadPool& pool) const override {
    const int64_t n = std::ssize(chirp_.factors);
    const Scratch<C> signal(length_);
    const Scratch<C> spectrum(length_);
    const auto map = [&](const C* from, const C* factors, C* to, int64_t count, const auto& rule) {
      Share(pool, CeilDiv(count, kLanes<C>), PassNanoseconds<C>(count),
            [&](int64_t begin, int64_t end) {
              ForVectors<C>(begin * kLanes<C>, std::min(end * kLanes<C>, count),
                            [&](int64_t j, const auto& memory) {
                              memory.Store(to + j,
                                           rule(memory.Load(from + j), memory.Load(factors + j)));
                            });
            });
    };
    map(in, chirp_.factors.data(), signal.get(), n, [](auto x, auto y) { return Products(x, y); });
    std::fill(signal.get() + n, signal.get() + length_, C{});
    padded_.RunRow(signal.get(), spectrum.get(), 1, pool);
    map(spectrum.get(), spectrum_.data(), spectrum.get(), length_,
        [](auto x, auto y) { return Conjugates<C>(Products(x, y)); });
    padded_.RunRow(spectrum.get(), signal.get(), scale, pool);
    map(signal.get(), chirp_.factors.data(), out, n,
        [](auto x, auto y) { return Products(Conjugates<C>(x), y); });
  }

 private:
  int64_t length_;
  Chirp<R> chirp_;
  FoldedRows<R> padded_;
  std::vector<C> spectrum_;
};

// For columns that are too long, or too few, for lanes.
template <typename R>
class ColumnsAsRows final : public LineTransform<R> {
 public:
  explicit ColumnsAsRows(LineTransformPointer<R> rows) : rows_(std::move(rows)) {}

  int64_t group() const override { return rows_->group(); }
  double Nanoseconds(int64_t lines) const override { return rows_->Nanoseconds(lines); }
  void Run(const Matrix<Complex<R>>& in, const Matrix<Complex<R>>& out, R scale,
           ThreadPool& pool) const override {
    for (int64_t first = 0; first < in.columns; first += kLanes<R>) {
      const int64_t width = std::min<int64_t>(kLanes<R>, in.columns - first);
      const WorkMatrix<Complex<R>> before(width, in.rows);
      const WorkMatrix<Complex<R>> after(width, in.rows);
      Copy(in.From(0, first).Transposed(), before, pool);
      rows_->Run(before, after, scale, pool);
      Copy(after.Transposed(), out.Block(0, first, in.rows, width), pool);
    }
  }

 private:
  LineTransformPointer<R> rows_;
};

// The cycles for each of `count` lines.
template <typename R>
struct Costs {
  Costs(int64_t n, int64_t count, double moving) : fold(BestFold<R>(n)) {
    const int64_t padded = Chirp<R>::PaddedLength(n);
    if (n > kLanes<R>) convolved = 2.3 * BestFold<R>(padded).cycles;
    if (n > kMaxLaneLength) return;
    in_lanes = (LaneTransform<R>::Cost(n) + moving * static_cast<double>(n)) *
               static_cast<double>(CeilDiv(count, kLanes<R>)) / static_cast<double>(count);
  }

  double apart() const { return std::min(fold.cycles, convolved); }

  Fold fold;
  double convolved = std::numeric_limits<double>::infinity();
  double in_lanes = std::numeric_limits<double>::infinity();
};

}  // namespace

template <typename R>
LineTransformPointer<R> PlanRows(int64_t n, int64_t count, bool inverse) {
  const Costs<R> costs(n, count, kRowCycles);
  if (costs.in_lanes <= costs.apart()) return std::make_shared<RowsInLanes<R>>(n, inverse);
  if (costs.convolved < costs.fold.cycles) return std::make_shared<ConvolvedRows<R>>(n, inverse);
  return std::make_shared<FoldedRows<R>>(n, costs.fold.height, inverse);
}

template <typename R>
LineTransformPointer<R> PlanColumns(int64_t n, int64_t count, bool inverse) {
  const Costs<R> costs(n, count, kColumnCycles);
  if (costs.in_lanes <= 2 * costs.apart()) return std::make_shared<ColumnsInLanes<R>>(n, inverse);
  return std::make_shared<ColumnsAsRows<R>>(PlanRows<R>(n, count, inverse));
}

template LineTransformPointer<float> PlanRows(int64_t, int64_t, bool);
template LineTransformPointer<double> PlanRows(int64_t, int64_t, bool);
template LineTransformPointer<float> PlanColumns(int64_t, int64_t, bool);
template LineTransformPointer<double> PlanColumns(int64_t, int64_t, bool);

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
