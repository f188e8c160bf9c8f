// The math functions against the C library, over the whole range of each type.
#include <cmath>
#include <limits>

#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "tests/harness.h"

namespace thunkrt::test {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

template <typename Float>
Numbers Samples() {
  using Limits = std::numeric_limits<Float>;
  const double overflow = std::log(Limits::max());
  Numbers x = {0,
               kInf,
               kNan,
               1,
               overflow - 0.01,
               overflow + 0.01,
               -std::log(Limits::denorm_min()),
               Limits::denorm_min(),
               Limits::max()};
  for (int i = -1100; i < 1000; ++i) x.push_back(std::exp(overflow * i / 1000.1));
  for (int i = 1; i < 1000; ++i) x.push_back(i * 0.0313);
  for (size_t i = x.size(); i-- > 0;) x.push_back(-x[i]);
  for (double& number : x) number = static_cast<Float>(number);
  return x;
}

// Within four units in the last place, and with the right sign of zero.
template <typename Float>
void ExpectClose(const Numbers& got, const Numbers& exact, const Numbers& x) {
  for (size_t i = 0; i < got.size(); ++i) {
    const auto expected = static_cast<Float>(exact[i]);
    if constexpr (sizeof(Float) == 4) {
      ASSERT_THAT(static_cast<Float>(got[i]), testing::NanSensitiveFloatEq(expected))
          << "at " << x[i];
    } else {
      ASSERT_THAT(got[i], testing::NanSensitiveDoubleEq(expected)) << "at " << x[i];
    }
    if (expected == 0) ASSERT_EQ(std::signbit(got[i]), std::signbit(expected)) << "at " << x[i];
  }
}

struct Function {
  const char* op;
  double (*reference)(double);
};

template <typename Float>
void Check(const char* type, const Function& function, std::optional<Backend> backend = {}) {
  SCOPED_TRACE(testing::Message() << function.op << " of " << type);
  const Numbers x = Samples<Float>();
  const std::vector<Numbers> results =
      RunProgram(Entry(absl::Substitute("x = $0[$1] parameter(0)\n y = $0[$1] $2(x)", type,
                                        x.size(), function.op)),
                 {.inputs = {x}, .backend = backend});
  ASSERT_EQ(results.size(), 1);
  Numbers exact = x;
  for (double& number : exact) number = function.reference(number);
  ExpectClose<Float>(results[0], exact, x);
}

TEST(Math, FunctionsOfOneArgument) {
  for (const Function& function : {Function{"exponential", std::exp},
                                   {"exponential-minus-one", std::expm1},
                                   {"log", std::log},
                                   {"log-plus-one", std::log1p},
                                   {"tanh", std::tanh},
                                   {"erf", std::erf},
                                   {"sine", std::sin},
                                   {"cosine", std::cos},
                                   {"tan", std::tan},
                                   {"asin", std::asin},
                                   {"acos", std::acos},
                                   {"sinh", std::sinh},
                                   {"cosh", std::cosh},
                                   {"asinh", std::asinh},
                                   {"acosh", std::acosh},
                                   {"atanh", std::atanh}}) {
    Check<float>("f32", function);
    Check<double>("f64", function);
  }
}

// A GPU's own is good to only six units.
TEST(Math, LogGammaOnTheHost) { Check<float>("f32", {"lgamma", std::lgamma}, Backend::kHost); }

TEST(Math, Power) {
  const Numbers corners = {0,  -0.0, 1,  -1,       0.5,    -0.5, 2,     -2,  3,
                           -3, 1.25, 77, 0x1p-140, 0x1p30, kInf, -kInf, kNan};
  Numbers x;
  Numbers y;
  Numbers exact;
  for (double base : corners) {
    for (double exponent : corners) {
      x.push_back(base);
      y.push_back(exponent);
      exact.push_back(std::pow(base, exponent));
    }
  }
  const char* text =
      "x = f32[$0] parameter(0)\n y = f32[$0] parameter(1)\n z = f32[$0] power(x, y)";
  const std::vector<Numbers> results =
      RunProgram(Entry(absl::Substitute(text, x.size())), {.inputs = {x, y}});
  ASSERT_EQ(results.size(), 1);
  ExpectClose<float>(results[0], exact, x);
}

}  // namespace
}  // namespace thunkrt::test
