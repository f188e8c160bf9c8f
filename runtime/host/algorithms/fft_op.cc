// An FftOp goes axis by axis. A real row of even length n is transformed as n / 2 complex numbers.
#include "runtime/host/algorithms/entry_points.h"
#include "runtime/host/algorithms/lane_transform.h"
#include "runtime/host/algorithms/line_transforms.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

// Between real rows and the first halves of their spectra.
template <typename R>
class RealRows {
 public:
  using C = Complex<R>;

  RealRows(int64_t n, int64_t count, bool inverse)
      : n_(n), half_(n / 2), complex_(PlanRows<R>(is_even() ? half_ : n, count, inverse)) {
    if (!is_even()) return;
    const UnitRoots roots(n, false);
    weights_.resize(half_);
    for (int64_t k = 0; 2 * k <= half_; ++k) {
      const C root = roots.At<R>(k);
      const C weight = {(1 + root.im) / 2, (inverse ? root.re : -root.re) / 2};
      if (k > 0) weights_[half_ - k] = Conj(weight);
      weights_[k] = weight;
    }
  }

  double Nanoseconds(int64_t rows) const { return 1.5 * complex_->Nanoseconds(rows); }

  void Forward(R* in, C* out, int64_t rows, ThreadPool& pool) const {
    ForGroups(rows, pool, [&](int64_t first, const Matrix<C>& work) {
      const Matrix<C> to{out + first * (half_ + 1), work.rows, half_ + 1};
      R* const from = in + first * n_;
      if (!is_even()) {
        const Scratch<C> widened(work.rows * n_);
        for (int64_t j = 0; j < work.rows * n_; ++j) widened[j] = {from[j], 0};
        complex_->Run({widened.get(), work.rows, n_}, work, 1, pool);
        Copy(work, to);
        for (int64_t i = 0; i < work.rows; ++i) to.Row(i)->im = 0;
        return;
      }
      complex_->Run({reinterpret_cast<C*>(from), work.rows, half_}, work, 1, pool);
      for (int64_t i = 0; i < work.rows; ++i) {
        const C ends = *work.Row(i);
        Mix(work.Row(i), to.Row(i), pool);
        to.Row(i)[0] = {ends.re + ends.im, 0};
        to.Row(i)[half_] = {ends.re - ends.im, 0};
      }
    });
  }

  // It ignores the imaginary parts that the spectrum of a real signal cannot have.
  void Inverse(C* in, R* out, int64_t rows, R scale, ThreadPool& pool) const {
    ForGroups(rows, pool, [&](int64_t first, const Matrix<C>& work) {
      const Matrix<C> from{in + first * (half_ + 1), work.rows, half_ + 1};
      R* const to = out + first * n_;
      for (int64_t i = 0; i < work.rows; ++i) {
        const C* const spectrum = from.Row(i);
        C* const row = work.Row(i);
        if (is_even()) {
          Mix(spectrum, row, pool);
          row[0] = C{spectrum[0].re + spectrum[half_].re, spectrum[0].re - spectrum[half_].re} / 2;
        } else {
          // Doubling the half gives the same real part as mirroring it.
          std::fill(std::copy_n(spectrum, half_ + 1, row), row + n_, C{});
          row[0] = {spectrum[0].re / 2, 0};
        }
      }
      if (is_even()) {
        return complex_->Run(work, {reinterpret_cast<C*>(to), work.rows, half_}, 2 * scale, pool);
      }
      const Scratch<C> signal(work.rows * n_);
      complex_->Run(work, {signal.get(), work.rows, n_}, 2 * scale, pool);
      for (int64_t j = 0; j < work.rows * n_; ++j) to[j] = signal[j].re;
    });
  }

 private:
  bool is_even() const { return n_ % 2 == 0; }

  // Calls body(first, work) for groups of rows, with room for their complex transforms.
  void ForGroups(int64_t rows, ThreadPool& pool, const auto& body) const {
    const int64_t group = complex_->group();
    ShareDivisible(pool, CeilDiv(rows, group), Nanoseconds(rows), [&](int64_t begin, int64_t end) {
      const WorkMatrix<C> work(group, is_even() ? half_ : n_);
      for (int64_t first = begin * group; first < end * group; first += group) {
        body(first, work.Block(0, 0, std::min(group, rows - first), work.columns));
      }
    });
  }

  // Frequencies k and n / 2 - k of the real signal are a mixture of the same two of the complex
  // one, and the other way round. This does all but the two ends.
  void Mix(const C* in, C* out, ThreadPool& pool) const {
    constexpr int64_t kCount = kLanes<C>;
    const int64_t half = half_;
    const C* const weights = weights_.data();
    if (half <= kCount) {
      for (int64_t k = 1; k < half; ++k) {
        out[k] = Conj(in[half - k]) + weights[k] * (in[k] - Conj(in[half - k]));
      }
      return;
    }
    const auto mix = [=](int64_t begin, int64_t end) {
      for (int64_t first = 1 + begin * kCount; first <= end * kCount; first += kCount) {
        const int64_t k = std::min(first, half - kCount);
        const Vector<C> mirror = Conjugates<C>(Reversed<C>(Load(in + half - k - (kCount - 1))));
        Store(out + k, mirror + Products(Load(weights + k), Load(in + k) - mirror));
      }
    };
    // The last vector overlaps the one before it.
    const int64_t whole = (half - 1) / kCount;
    Share(pool, whole, PassNanoseconds<C>(half), mix);
    mix(whole, whole + 1);
  }

  int64_t n_;
  int64_t half_;
  LineTransformPointer<R> complex_;
  std::vector<C> weights_;
};

template <typename R>
class Transform {
 public:
  using C = Complex<R>;

  explicit Transform(const FftOp& op)
      : inverse_(op.inverse),
        scale_(op.inverse ? static_cast<R>(1 / static_cast<double>(Product(op.lengths))) : 1),
        width_(op.lengths.back()),
        rows_(op.batch * Product(op.lengths) / width_) {
    if (op.input_type == op.output_type) {
      complex_ = PlanRows<R>(width_, rows_, inverse_);
    } else {
      real_.emplace(width_, rows_, inverse_);
      width_ = width_ / 2 + 1;
    }
    int64_t inner = width_;
    for (int64_t d = std::ssize(op.lengths) - 2; d >= 0; inner *= op.lengths[d--]) {
      if (op.lengths[d] == 1) continue;
      axes_.push_back({op.lengths[d], inner, PlanColumns<R>(op.lengths[d], inner, inverse_)});
    }
  }

  double Nanoseconds() const {
    double total = real_ ? real_->Nanoseconds(rows_) : complex_->Nanoseconds(rows_);
    for (const Axis& axis : axes_) {
      total += axis.transform->Nanoseconds(rows_ * width_ / axis.length);
    }
    return total;
  }

  void Run(void* in, void* out, ThreadPool& pool) const {
    if (real_ && inverse_) {
      const Scratch<C> spectrum(axes_.empty() ? 0 : rows_ * width_);
      RunColumns(static_cast<C*>(in), spectrum.get(), pool);
      return real_->Inverse(axes_.empty() ? static_cast<C*>(in) : spectrum.get(),
                            static_cast<R*>(out), rows_, scale_, pool);
    }
    C* const result = static_cast<C*>(out);
    if (real_) {
      real_->Forward(static_cast<R*>(in), result, rows_, pool);
    } else {
      complex_->Run({static_cast<C*>(in), rows_, width_}, {result, rows_, width_}, scale_, pool);
    }
    RunColumns(result, result, pool);
  }

 private:
  // Any but the last.
  struct Axis {
    int64_t length;
    int64_t inner;
    LineTransformPointer<R> transform;
  };

  void RunColumns(C* in, C* out, ThreadPool& pool) const {
    for (const Axis& axis : axes_) {
      const int64_t size = axis.length * axis.inner;
      const int64_t count = rows_ * width_ / size;
      ShareDivisible(pool, count, axis.transform->Nanoseconds(count * axis.inner),
                     [&](int64_t begin, int64_t end) {
                       for (int64_t i = begin; i < end; ++i) {
                         axis.transform->Run({in + i * size, axis.length, axis.inner},
                                             {out + i * size, axis.length, axis.inner}, 1, pool);
                       }
                     });
      in = out;
    }
  }

  bool inverse_;
  R scale_;
  int64_t width_;  // Of a row of the spectrum.
  int64_t rows_;
  // One of these two is for the last axis.
  LineTransformPointer<R> complex_;
  std::optional<RealRows<R>> real_;
  std::vector<Axis> axes_;
};

template <typename R>
Algorithm PrepareFor(const FftOp& op) {
  const auto transform = std::make_shared<const Transform<R>>(op);
  const auto run = [transform](void* const* buffers, ThreadPool& pool) {
    transform->Run(buffers[0], buffers[1], pool);
  };
  return {run, static_cast<int64_t>(transform->Nanoseconds())};
}

}  // namespace
}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE

thunkrt::Algorithm thunkrt::THUNKRT_ISA::Prepare(const FftOp& op) {
  return RealType(op.input_type) == ElementType::kF32 ? PrepareFor<float>(op)
                                                      : PrepareFor<double>(op);
}
