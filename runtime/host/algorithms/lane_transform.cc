// Decimation in frequency, in place and depth first, so that the later stages stay in the cache.
// The result is in digit-reversed order, which costs nothing when whole vectors are fetched.
#include "runtime/host/algorithms/lane_transform.h"

#include <cmath>
#include <numbers>

#include "runtime/host/algorithms/resources.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

// Beyond this, a convolution is quicker than a butterfly.
constexpr int kMaxRadix = 61;
constexpr int64_t kCacheBytes = 16 << 10;

// Empty if there is a larger prime factor, or none.
std::vector<int> Radices(int64_t n) {
  std::vector<int> radices;
  for (int prime = 3; prime <= kMaxRadix; prime += 2) {
    for (; n % prime == 0; n /= prime) radices.push_back(prime);
  }
  for (const int power : {8, 4, 2}) {
    for (; n % power == 0 && (n != 16 || power != 8); n /= power) radices.push_back(power);
  }
  if (n > 1) radices.clear();
  return radices;
}

template <typename E>
E TimesMinusI(const E& x) {
  return {x.im, -x.re};
}

// For a power of two.
template <int kRadix, typename R, typename E>
[[gnu::always_inline]] inline void EvenButterfly(std::array<E, kRadix>& x) {
  if constexpr (kRadix > 1) {
    constexpr int kHalf = kRadix / 2;
    std::array<E, kHalf> even;
    std::array<E, kHalf> odd;
#pragma unroll
    for (int i = 0; i < kHalf; ++i) {
      even[i] = x[i] + x[i + kHalf];
      odd[i] = x[i] - x[i + kHalf];
      const int eighths = i * 8 / kRadix;
      if (eighths % 2 == 1) {
        odd[i] = (odd[i] + TimesMinusI(odd[i])) * (std::numbers::sqrt2_v<R> / 2);
      }
      if (eighths >= 2) odd[i] = TimesMinusI(odd[i]);
    }
    EvenButterfly<kHalf, R>(even);
    EvenButterfly<kHalf, R>(odd);
#pragma unroll
    for (int i = 0; i < kHalf; ++i) {
      x[2 * i] = even[i];
      x[2 * i + 1] = odd[i];
    }
  }
}

// Outputs k and radix - k share their sums. kRadix is 0 if only `radix` is known.
template <int kRadix, typename R, typename E>
[[gnu::always_inline]] inline void OddButterfly(int radix, const Complex<R>* roots, const E* in,
                                                int64_t span, const auto& put) {
  constexpr int kRoom = (kRadix == 0 ? kMaxRadix : kRadix) / 2 + 1;
  if (kRadix != 0) radix = kRadix;
  const E first = in[0];
  E total = first;
  std::array<E, kRoom> sums;
  std::array<E, kRoom> differences;
  for (int j = 1; j <= radix / 2; ++j) {
    sums[j] = in[j * span] + in[(radix - j) * span];
    differences[j] = in[j * span] - in[(radix - j) * span];
    total += sums[j];
  }
  put(0, total);
#pragma unroll(kRadix == 0 ? 1 : kRadix / 2)
  for (int k = 1; k <= radix / 2; ++k) {
    E even = first;
    E odd{};
    for (int j = 1, turn = k; j <= radix / 2; ++j, turn += turn + k < radix ? k : k - radix) {
      even = {even.re + sums[j].re * roots[turn].re, even.im + sums[j].im * roots[turn].re};
      odd = {odd.re + differences[j].re * roots[turn].im,
             odd.im + differences[j].im * roots[turn].im};
    }
    put(k, even - TimesMinusI(odd));
    put(radix - k, even + TimesMinusI(odd));
  }
}

template <int kRadix, typename R, typename E>
void RunStage(const auto& stage, E* data, int64_t blocks) {
  const int radix = kRadix != 0 ? kRadix : static_cast<int>(stage.radix);
  const int64_t span = stage.span;
  const Complex<R>* const roots = stage.roots.data();
  // `twiddles` is null for the first of a block.
  const auto butterfly = [&](E* at, auto twiddles) __attribute__((always_inline)) {
    const auto put = [&](int k, const E& value) {
      if constexpr (std::is_null_pointer_v<decltype(twiddles)>) {
        at[k * span] = value;
      } else {
        at[k * span] = k == 0 ? value : value * twiddles[k - 1];
      }
    };
    if constexpr (std::has_single_bit<unsigned>(kRadix)) {
      std::array<E, kRadix> x;
      for (int k = 0; k < kRadix; ++k) x[k] = at[k * span];
      EvenButterfly<kRadix, R>(x);
#pragma unroll
      for (int k = 0; k < kRadix; ++k) put(k, x[k]);
    } else {
      OddButterfly<kRadix>(radix, roots, at, span, put);
    }
  };
  const Complex<R>* const twiddles = stage.twiddles.data();
  for (int64_t block = 0; block < blocks; ++block, data += radix * span) {
    butterfly(data, nullptr);
    for (int64_t j = 1; j < span; ++j) butterfly(data + j, twiddles + j * (radix - 1));
  }
}

}  // namespace

UnitRoots::UnitRoots(int64_t n, bool inverse)
    : n_(n), inverse_(inverse), shift_(std::bit_width(static_cast<uint64_t>(n)) / 2) {
  const auto root = [&](int64_t steps) -> Complex<double> {
    const double angle = std::numbers::pi / 2 * static_cast<double>(steps) / static_cast<double>(n);
    return {std::cos(angle), 0 - std::sin(angle)};
  };
  for (int64_t i = 0; i < int64_t{1} << shift_; ++i) fine_.push_back(root(i));
  for (int64_t i = 0; i < n; i += int64_t{1} << shift_) coarse_.push_back(root(i));
}

template <typename R>
int64_t Chirp<R>::PaddedLength(int64_t n) {
  int64_t best = std::numeric_limits<int64_t>::max();
  for (const int64_t odd : {1, 3, 5, 9, 15}) {
    const auto power = std::bit_ceil<uint64_t>((2 * n - 2) / odd + 1);
    best = std::min(best, odd * static_cast<int64_t>(power));
  }
  return best;
}

template <typename R>
Chirp<R>::Chirp(int64_t n, bool inverse) : factors(n) {
  const UnitRoots roots(2 * n, inverse);
  for (int64_t j = 0; j < n; ++j) factors[j] = roots.At<R>(j * j % (2 * n));
}

template <typename R>
std::vector<Complex<R>> Chirp<R>::Filter() const {
  const int64_t length = PaddedLength(std::ssize(factors));
  std::vector<Complex<R>> filter(length);
  for (int64_t j = 0; j < std::ssize(factors); ++j) {
    filter[j] = filter[j == 0 ? 0 : length - j] = Conj(factors[j]) / static_cast<R>(length);
  }
  return filter;
}

template <typename R>
double LaneTransform<R>::Cost(int64_t n) {
  const std::vector<int> radices = Radices(n);
  if (radices.empty() && n > 1) return 2.3 * Cost(Chirp<R>::PaddedLength(n));
  double cycles = 0;
  int64_t bytes = n * int64_t{sizeof(Element)};
  for (const int radix : radices) {
    cycles += radix <= 8 ? 3 : radix <= 13 ? 7 : 2 + radix;
    cycles += bytes > 32 * kCacheBytes ? 12 : bytes > 2 * kCacheBytes ? 3 : 0;
    bytes /= radix;
  }
  return cycles * static_cast<double>(n);
}

template <typename R>
LaneTransform<R>::LaneTransform(int64_t n, bool inverse) : places_(n) {
  const bool convolves = Radices(n).empty() && n > 1;
  const int64_t length = convolves ? Chirp<R>::PaddedLength(n) : n;
  const UnitRoots roots(length, false);
  std::vector<int32_t> places = {0};
  int64_t span = length;
  for (const int radix : Radices(length)) {
    span /= radix;
    const int64_t known = std::ssize(places);
    Stage& stage = stages_.emplace_back(radix, span);
    for (int k = 0; k < radix; ++k) stage.roots.push_back(roots.At<R>(k * (length / radix)));
    for (int64_t j = 0; j < span; ++j) {
      for (int k = 1; k < radix; ++k) stage.twiddles.push_back(roots.At<R>(j * k * known));
    }
    for (int64_t i = 0; i < known * (radix - 1); ++i) {
      places.push_back(static_cast<int32_t>(places[i] + span));
    }
  }
  // The inverse transform is the forward one at the negated frequencies.
  for (int64_t k = 0; k < n; ++k) {
    places_[k] = places[(inverse || convolves) && k > 0 ? length - k : k];
  }
  if (!convolves) return;

  const Chirp<R> chirp(n, inverse);
  const Scratch<Element> filter(length);
  int64_t j = 0;
  for (const Complex<R>& x : chirp.Filter()) filter[j++] = {x.re, x.im};
  RunStages(filter.get(), 0);
  for (const int32_t at : places) spectrum_.push_back({filter[at].re[0], filter[at].im[0]});
  for (int32_t& place : places_) place += static_cast<int32_t>(length);
  chirp_ = chirp.factors;
  padded_places_ = std::move(places);
}

template <typename R>
void LaneTransform<R>::Run(Element* data) const {
  if (spectrum_.empty()) return RunStages(data, 0);
  const int64_t n = length();
  const int64_t padded = std::ssize(spectrum_);
  for (int64_t j = 0; j < n; ++j) data[j] = data[j] * chirp_[j];
  std::fill(data + n, data + padded, Element{});
  RunStages(data, 0);
  for (int64_t k = 0; k < padded; ++k) data[padded + k] = data[padded_places_[k]] * spectrum_[k];
  RunStages(data + padded, 0);
  for (int64_t k = 0; k < n; ++k) data[places_[k]] = data[places_[k]] * chirp_[k];
}

template <typename R>
void LaneTransform<R>::RunStages(Element* data, size_t first) const {
  int64_t blocks = 1;
  for (size_t s = first; s < stages_.size(); ++s) {
    const Stage& stage = stages_[s];
    const auto run = [&]<int... kRadices>() {
      if (!((stage.radix == kRadices && (RunStage<kRadices, R>(stage, data, blocks), true)) ||
            ...)) {
        RunStage<0, R>(stage, data, blocks);
      }
    };
    run.template operator()<8, 4, 2, 3, 5, 7, 11, 13>();
    if (stage.radix * stage.span * int64_t{sizeof(Element)} > kCacheBytes) {
      for (int64_t k = 0; k < stage.radix; ++k) RunStages(data + k * stage.span, s + 1);
      return;
    }
    blocks *= stage.radix;
  }
}

template struct Chirp<float>;
template struct Chirp<double>;
template class LaneTransform<float>;
template class LaneTransform<double>;

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
