// What the host hands to runtime/host/algorithms, against the same program spelt out in HLO.
#include <algorithm>
#include <cmath>
#include <random>

#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "tests/harness.h"

namespace thunkrt::test {
namespace {

using absl::Substitute;

Numbers Choose(int count, const Numbers& choices, int seed = 0) {
  std::minstd_rand random(seed + 1);
  Numbers numbers(count);
  for (double& number : numbers) number = choices[random() % choices.size()];
  return numbers;
}

const Numbers kSmall = {-3, -2, -1, 0, 1, 2, 3, 4, 5};
const Numbers kSpecial = {-kInf, -1, -0.0, 0, 1, 2, kInf, kNan, -kNan};

// `thunk` is a part of how the optimised program describes itself. With no tolerance, even the
// signs of zeros and of NaNs must agree.
void ExpectSame(const std::string& text, const std::vector<Numbers>& inputs,
                const std::string& thunk, double tolerance = 0) {
  SCOPED_TRACE(text);
  EXPECT_THAT(DescribeStage(text, {}, Backend::kHost, Stage::kThunks).value_or(""),
              testing::HasSubstr(thunk));
  const std::vector<Numbers> actual =
      RunProgram(text, {.inputs = inputs, .backend = Backend::kHost});
  const std::vector<Numbers> expected = RunProgram(
      text, {.compile = {.optimize = false}, .inputs = inputs, .backend = Backend::kHost});
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(std::ranges::equal(actual[i], expected[i],
                                   [&](double a, double b) {
                                     if (tolerance == 0 && std::signbit(a) != std::signbit(b))
                                       return false;
                                     return a == b || std::abs(a - b) <= tolerance ||
                                            (std::isnan(a) && std::isnan(b));
                                   }))
        << "result " << i;
  }
}

// As JAX has it for lax.sort with two keys. The second one goes by $0.
constexpr absl::string_view kTwoKeys = R"(order {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  c = s32[] parameter(2)
  d = s32[] parameter(3)
  e = s64[] parameter(4)
  f = s64[] parameter(5)
  g = c64[] parameter(6)
  h = c64[] parameter(7)
  nan = f32[] constant(nan)
  zero = f32[] constant(0)
  a_nan = pred[] compare(a, a), direction=NE
  a_zero = pred[] compare(a, zero), direction=EQ
  a1 = f32[] select(a_zero, zero, a)
  a2 = f32[] select(a_nan, nan, a1)
  b_nan = pred[] compare(b, b), direction=NE
  b_zero = pred[] compare(b, zero), direction=EQ
  b1 = f32[] select(b_zero, zero, b)
  b2 = f32[] select(b_nan, nan, b1)
  less = pred[] compare(a2, b2), direction=LT, type=TOTALORDER
  same = pred[] compare(a2, b2), direction=EQ, type=TOTALORDER
  next = pred[] $0
  tie = pred[] and(same, next)
  ROOT first = pred[] or(less, tie)
})";

TEST(HostAlgorithms, SortsBySeveralKeysAlongAnyAxis) {
  for (const auto& [second, thunk] : {std::pair("compare(c, d), direction=LT", ": sort("),
                                      {"compare(d, c), direction=LT", ": sort("},
                                      {"compare(e, f), direction=GT", ": sort("},
                                      {"compare(c, d), direction=NE", ": kernel"}}) {
    for (const int axis : {0, 1, 2}) {
      const std::string body =
          Substitute(R"(x = f32[3,41,5] parameter(0)
          y = s32[3,41,5] parameter(1)
          z = c64[3,41,5] parameter(2)
          i = s64[3,41,5] iota(), iota_dimension=1
          s = (f32[3,41,5], s32[3,41,5], s64[3,41,5], c64[3,41,5]) sort(x, y, i, z),
              dimensions={$0}, to_apply=order
          keys = f32[3,41,5] get-tuple-element(s), index=0
          places = s64[3,41,5] get-tuple-element(s), index=2
          values = c64[3,41,5] get-tuple-element(s), index=3
          ROOT t = (s64[3,41,5], f32[3,41,5], $1[3,41,5]) tuple(places, keys, $2))",
                     axis, axis == 0 ? "s32" : "c64", axis == 0 ? "y" : "values");
      ExpectSame(Entry(body, Substitute(kTwoKeys, second)),
                 {Choose(615, kSpecial), Choose(615, kSmall, 1), Choose(1230, kSmall, 2)}, thunk);
    }
  }
}

TEST(HostAlgorithms, SortsByAFunctionOfEachElement) {
  for (const auto& [type, key] : {std::pair("c64", "f32[] abs"),
                                  {"c64", "f32[] imag"},
                                  {"s32", "s32[] popcnt"},
                                  {"f8e4m3fn", "f8e4m3fn[] negate"},
                                  {"s4", "s4[] negate"}}) {
    for (const char* pair : {"x, y", "y, x"}) {
      const std::string order = Substitute(R"(order {
          a = $0[] parameter(0)
          b = $0[] parameter(1)
          x = $1(a)
          y = $1(b)
          ROOT first = pred[] compare($2), direction=LT
        })",
                                           type, key, pair);
      ExpectSame(Entry(Substitute("v = $0[2,50] parameter(0)\n s = $0[2,50] sort(v), "
                                  "dimensions={1}, to_apply=order",
                                  type),
                       order),
                 {Choose(type[0] == 'c' ? 200 : 100, kSmall)}, ": sort(");
    }
  }
}

TEST(HostAlgorithms, TopK) {
  for (const char* type : {"f32", "bf16", "f64"}) {
    for (const auto& [k, largest] : {std::pair(1, "true"), {7, "false"}, {300, "true"}}) {
      ExpectSame(Entry(Substitute(R"(x = $0[3,777] parameter(0)
                     t = ($0[3,$1], s32[3,$1]) topk(x), k=$1, largest=$2)",
                                  type, k, largest)),
                 {Choose(3 * 777, kSpecial)}, ": sort(");
    }
  }
}

TEST(HostAlgorithms, TriangularSolveFromEitherSide) {
  Numbers a = Choose(2 * 2 * 11 * 11, {-0.1, 0.05, 0.2});
  for (int i = 0; i < 2 * 11; ++i) a[2 * (i * 11 + i % 11)] = 2;
  for (const bool left : {false, true}) {
    for (const char* transpose : {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}) {
      ExpectSame(Entry(Substitute(R"(a = c64[2,11,11] parameter(0)
                     b = c64[2,$0] parameter(1)
                     x = c64[2,$0] triangular-solve(a, b), left_side=$1, lower=$1, transpose_a=$2)",
                                  left ? "11,3" : "3,11", left, transpose)),
                 {a, Choose(2 * 2 * 33, kSmall)}, ": triangular-solve(", 1e-5);
    }
  }
}

TEST(HostAlgorithms, FactorisationsHaveTheFormsOfTheExpansions) {
  for (const auto& [rows, columns] : {std::pair(3, 3), {37, 21}, {21, 37}}) {
    const auto expect = [&](const char* body, const char* thunk) {
      std::minstd_rand random(rows);
      Numbers a(size_t{4} * rows * columns);
      for (double& x : a) x = std::uniform_real_distribution(-1.0, 1.0)(random);
      ExpectSame(Entry(Substitute(std::string("a = c128[2,$0,$1] parameter(0)\n") + body, rows,
                                  columns, std::min(rows, columns))),
                 {a}, thunk, 1e-11);
    };
    expect(R"(lu = (c128[2,$0,$1], s32[2,$2], s32[2,$0]) custom-call(a),
                  custom_call_target="LuDecomposition")",
           ": lu(");
    expect(R"(qr = (c128[2,$0,$1], c128[2,$2]) custom-call(a), custom_call_target="Qr"
              r = c128[2,$0,$1] get-tuple-element(qr), index=0
              taus = c128[2,$2] get-tuple-element(qr), index=1
              b = c128[2,$1,$0] transpose(a), dimensions={0,2,1}
              c = c128[2,$1,$0] custom-call(r, taus, b), custom_call_target="lapack_zunmqr_ffi",
                  backend_config={left = false, transpose = true}
              ROOT t = (c128[2,$0,$1], c128[2,$2], c128[2,$1,$0]) tuple(r, taus, c))",
           ": multiply-by-q(");
  }
}

TEST(HostAlgorithms, ASolverInALoopBesideAMap) {
  ExpectSame(Entry(R"(a = f32[2,2] parameter(0)
      m = f32[2,2] map(a, a), dimensions={0,1}, to_apply=add_f32
      w = f32[2,2] while(m), condition=is_large, body=factor)",
                   R"(is_large {
      a = f32[2,2] parameter(0)
      corner = f32[1,1] slice(a), slice={[0:1], [0:1]}
      x = f32[] reshape(corner)
      two = f32[] constant(2)
      ROOT large = pred[] compare(x, two), direction=GT
    }
    factor {
      a = f32[2,2] parameter(0)
      c = (f32[2,2], s32[]) custom-call(a), custom_call_target="lapack_spotrf_ffi",
          backend_config={uplo = 76 : ui8}
      ROOT l = f32[2,2] get-tuple-element(c), index=0
    })"),
             {{128, 3, 1, 5000}}, ": cholesky(", 1e-5);
}

}  // namespace
}  // namespace thunkrt::test
