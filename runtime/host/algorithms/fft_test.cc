#include <complex>
#include <numbers>
#include <random>

#include "absl/strings/str_join.h"
#include "runtime/host/algorithms/test_builds.h"

namespace thunkrt {
namespace {

using Number = std::complex<double>;

// By the definition, at one place of one of the batch's transforms.
Number Reference(const std::vector<Number>& signal, const Dims& lengths, int64_t place) {
  const int64_t size = Product(lengths);
  Number sum;
  for (int64_t j = 0; j < size; ++j) {
    double turns = 0;
    for (int64_t d = std::ssize(lengths) - 1, a = j, b = place; d >= 0; --d) {
      const int64_t n = lengths[d];
      turns += static_cast<double>(a % n * (b % n) % n) / static_cast<double>(n);
      a /= n;
      b /= n;
    }
    sum += signal[place / size * size + j] * std::polar(1.0, -2 * std::numbers::pi * turns);
  }
  return sum;
}

// Checks a sample of the spectrum, and then that the inverse brings all of the signal back.
template <typename R>
void Check(const Dims& lengths, int64_t batch, bool is_real) {
  SCOPED_TRACE(testing::Message() << absl::StrJoin(lengths, "x") << " batch " << batch << " real "
                                  << is_real << " bytes " << sizeof(R));
  const ElementType complex = sizeof(R) == 4 ? ElementType::kC64 : ElementType::kC128;
  const double tolerance = 24 * std::numeric_limits<R>::epsilon();
  const int64_t size = Product(lengths);
  const int64_t n = lengths.back();
  const int64_t width = is_real ? n / 2 + 1 : n;
  std::mt19937_64 random(size + batch);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<Number> signal(batch * size);
  std::vector<R> input;
  for (Number& x : signal) {
    x = {uniform(random), is_real ? 0 : uniform(random)};
    input.push_back(static_cast<R>(x.real()));
    if (!is_real) input.push_back(static_cast<R>(x.imag()));
  }
  std::vector<std::complex<R>> spectrum(batch * size / n * width);
  std::vector<std::pair<int64_t, Number>> samples;
  for (int i = 0; i < (size < 2000 ? 12 : 2); ++i) {
    const auto at = static_cast<int64_t>(random() % spectrum.size());
    samples.emplace_back(at, Reference(signal, lengths, at / width * n + at % width));
  }
  FftOp op{is_real ? RealType(complex) : complex, complex, false, lengths, batch};
  RunOnEachBuild(op, {input}, {spectrum}, [&] {
    for (const auto& [at, expected] : samples) {
      EXPECT_LT(abs(Number(spectrum[at]) - expected), 4 * tolerance * std::sqrt(size));
    }
  });
  // No real signal has these parts.
  for (int64_t row = 0; is_real && lengths.size() == 1 && row < batch; ++row) {
    spectrum[row * width].imag(5);
    if (n % 2 == 0) spectrum[row * width + n / 2].imag(7);
  }
  std::swap(op.input_type, op.output_type);
  op.inverse = true;
  std::vector<R> back(input.size());
  RunOnEachBuild(op, {spectrum}, {back}, [&] {
    EXPECT_TRUE(
        std::ranges::equal(back, input, [&](R a, R b) { return std::abs(a - b) < tolerance; }));
  });
}

void CheckAllKinds(const Dims& lengths, int64_t batch) {
  for (const bool is_real : {false, true}) {
    Check<float>(lengths, batch, is_real);
    Check<double>(lengths, batch, is_real);
  }
}

TEST(Fft, EveryShortLength) {
  for (int64_t n = 1; n <= 140 && !HasFailure(); ++n) {
    CheckAllKinds({n}, n % 3 == 0 ? 1 : 3 + n % 37);
  }
}

TEST(Fft, LongLines) {
  for (const int64_t n : {256, 509, 1000, 2 * 1031, 67 * 71, 4096, 3 * 5 * 7 * 11 * 13, 70'001}) {
    CheckAllKinds({n}, n < 2000 ? 17 : 1);
  }
}

TEST(Fft, SeveralAxes) {
  for (const Dims& lengths : std::vector<Dims>{
           {4, 6}, {1, 5}, {7, 1}, {33, 50}, {67, 20}, {3, 4, 5}, {16, 9, 18}, {5000, 2}}) {
    CheckAllKinds(lengths, 2);
  }
}

TEST(Fft, NanSpoilsOnlyItsOwnRow) {
  std::vector<float> rows(size_t{20} * 6, 1);
  rows[7] = NAN;
  std::vector<std::complex<float>> spectra(size_t{20} * 4);
  RunOnEachBuild(FftOp{ElementType::kF32, ElementType::kC64, false, {6}, 20}, {rows}, {spectra},
                 [&] {
                   for (size_t row = 0; row < 20; ++row) {
                     EXPECT_EQ(spectra[row * 4].real() == 6, row != 1);
                   }
                 });
}

}  // namespace
}  // namespace thunkrt
