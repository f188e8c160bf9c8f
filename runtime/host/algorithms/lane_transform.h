// Fourier transforms side by side: each element is a vector, with a lane for each transform.
#pragma once

#include <vector>

#include "runtime/host/algorithms/vectors.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

// exp(-2 pi i k / n), or its conjugate, from two tables of about the square root of n entries. It
// is exact at the quarter turns.
class UnitRoots {
 public:
  UnitRoots(int64_t n, bool inverse);

  // For k in [0, n).
  template <typename R>
  Complex<R> At(int64_t k) const {
    const int64_t quarters = 4 * k / n_;
    const int64_t rest = 4 * k - quarters * n_;
    Complex<double> root = coarse_[rest >> shift_] * fine_[rest & ((int64_t{1} << shift_) - 1)];
    if (quarters % 2 == 1) root = {root.im, 0 - root.re};
    if (quarters >= 2) root = Complex<double>{} - root;
    return {static_cast<R>(root.re), static_cast<R>(inverse_ ? 0 - root.im : root.im)};
  }

 private:
  int64_t n_;
  bool inverse_;
  int shift_;
  std::vector<Complex<double>> coarse_;  // Both in steps of a quarter of the first root's angle.
  std::vector<Complex<double>> fine_;
};

// Bluestein's method: since 2jk = j^2 + k^2 - (k - j)^2, a transform of any length is a convolution
// with a chirp, between two products with it. That may be padded to a convenient length.
template <typename R>
struct Chirp {
  static int64_t PaddedLength(int64_t n);

  Chirp(int64_t n, bool inverse);
  // What to convolve with, divided by its length.
  std::vector<Complex<R>> Filter() const;

  std::vector<Complex<R>> factors;
};

template <typename R>
class LaneTransform {
 public:
  using Element = Complex<Vector<R>>;

  // In rough cycles.
  static double Cost(int64_t n);

  // It is not normalised.
  LaneTransform(int64_t n, bool inverse);

  int64_t length() const { return static_cast<int64_t>(places_.size()); }
  // How many elements `data` needs.
  int64_t room() const { return spectrum_.empty() ? length() : 2 * std::ssize(spectrum_); }

  // Takes its input in order, and leaves frequency k at places()[k].
  void Run(Element* data) const;
  const int32_t* places() const { return places_.data(); }

 private:
  struct Stage {
    int64_t radix;
    int64_t span;                      // From one input of a butterfly to the next.
    std::vector<Complex<R>> roots;     // Of an odd radix.
    std::vector<Complex<R>> twiddles;  // For each butterfly, those of all outputs but the first.
  };

  void RunStages(Element* data, size_t first) const;

  std::vector<Stage> stages_;
  std::vector<int32_t> places_;
  // Only for a length with a large prime factor. The stages are then of the padded length.
  std::vector<int32_t> padded_places_;
  std::vector<Complex<R>> chirp_;
  std::vector<Complex<R>> spectrum_;
};

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
