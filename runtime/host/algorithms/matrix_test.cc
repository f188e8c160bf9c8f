// Each factorisation must multiply back to its matrix.
#include <complex>
#include <random>

#include "runtime/host/algorithms/test_builds.h"

namespace thunkrt {
namespace {

using enum MatrixOp::Kind;
using Number = std::complex<double>;

struct Dense {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<Number> elements;

  Number operator()(int64_t i, int64_t j) const { return elements[i * columns + j]; }
};

Dense Generate(int64_t rows, int64_t columns, const std::function<Number(int64_t, int64_t)>& rule) {
  Dense made{rows, columns, std::vector<Number>(rows * columns)};
  for (int64_t i = 0; i < rows * columns; ++i) made.elements[i] = rule(i / columns, i % columns);
  return made;
}

Dense operator*(const Dense& a, const Dense& b) {
  Dense c{a.rows, b.columns, std::vector<Number>(a.rows * b.columns)};
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t k = 0; k < a.columns; ++k) {
      // By parts, since a product of two complex numbers is a slow call.
      const Number x = a(i, k);
      for (int64_t j = 0; j < b.columns; ++j) {
        const Number y = b(k, j);
        c.elements[i * c.columns + j] += x.real() * y + x.imag() * Number(-y.imag(), y.real());
      }
    }
  }
  return c;
}

Dense Adjoint(const Dense& a) {
  return Generate(a.columns, a.rows, [&](int64_t i, int64_t j) { return conj(a(j, i)); });
}

Dense Diagonal(int64_t rows, int64_t columns, const std::function<Number(int64_t)>& rule) {
  return Generate(rows, columns, [&](int64_t i, int64_t j) { return i == j ? rule(i) : 0; });
}

Dense Triangle(const Dense& a, bool lower, Number rest = 0) {
  return Generate(a.rows, a.columns, [&](int64_t i, int64_t j) {
    return i == j || (i > j) == lower ? a(i, j) : rest;
  });
}

double Norm(const Dense& a) {
  double norm = 0;
  for (const Number& x : a.elements) norm = std::hypot(norm, abs(x));
  return norm;
}

// Rows, columns and batch: both ways of running, and sizes around those of their blocks.
const std::vector<std::array<int64_t, 3>> kShapes = {
    {1, 1, 1},    {2, 2, 19},   {3, 5, 17},  {7, 4, 33},  {9, 9, 1},
    {13, 13, 18}, {17, 1, 2},   {1, 40, 1},  {16, 16, 1}, {33, 20, 3},
    {21, 50, 2},  {200, 35, 1}, {301, 3, 1}, {67, 67, 1}, {107, 101, 1}};

template <typename T>
class Matrices : public testing::Test {
 protected:
  using R = decltype(std::real(T()));
  static constexpr bool kComplex = !std::is_same_v<T, R>;
  static constexpr ElementType kType =
      kComplex ? (sizeof(R) == 4 ? ElementType::kC64 : ElementType::kC128)
               : (sizeof(R) == 4 ? ElementType::kF32 : ElementType::kF64);

  static void ForShapes(MatrixOp::Kind kind, const std::function<void(MatrixOp)>& test) {
    for (const auto& [rows, columns, batch] : kShapes) {
      SCOPED_TRACE(testing::Message() << batch << " of " << rows << "x" << columns);
      test({kind, kType, batch, rows, columns});
    }
  }

  Dense Random(int64_t rows, int64_t columns) {
    return Generate(rows, columns, [&](int64_t, int64_t) {
      return Number(normal_(random_), kComplex ? normal_(random_) : 0);
    });
  }

  // In turn: plain, of low rank, zero, constant, with close values, graded, tiny and huge.
  static constexpr int kStyles = 8;
  Dense Awkward(int64_t rows, int64_t columns, int64_t style) {
    const Dense low_rank = Random(rows, 2) * Random(2, columns);
    const Dense plain = Random(rows, columns);
    const double huge = std::pow(std::numeric_limits<R>::max(), 0.8);
    return Generate(rows, columns, [&](int64_t i, int64_t j) {
      const Number close = i == j ? std::abs(i - rows / 2) : std::abs(i - j) == 1 ? 1 : 0;
      const std::array<Number, kStyles> choices = {
          plain(i, j),        low_rank(i, j),    0, 1, close, plain(i, j) * std::pow(0.4, i + j),
          plain(i, j) / huge, plain(i, j) * huge};
      return choices[style % kStyles];
    });
  }

  static std::vector<T> Batch(const MatrixOp& op, const std::function<Dense(int64_t)>& make) {
    std::vector<T> all;
    for (int64_t b = 0; b < op.batch; ++b) {
      for (const Number& x : make(b).elements) {
        if constexpr (kComplex) {
          all.emplace_back(x);
        } else {
          all.push_back(static_cast<T>(x.real()));
        }
      }
    }
    return all;
  }

  template <typename E>
  static Dense Read(const std::vector<E>& all, int64_t b, int64_t rows, int64_t columns) {
    return Generate(rows, columns, [&](int64_t i, int64_t j) {
      return Number(all[(b * rows + i) * columns + j]);
    });
  }

  static void Run(const MatrixOp& op, const std::vector<TestArray>& operands,
                  const std::vector<TestArray>& results,
                  const std::function<void(int64_t)>& check) {
    RunOnEachBuild(op, operands, results, [&] {
      for (int64_t b = 0; b < op.batch && !HasFailure(); ++b) check(b);
    });
  }

  // Errors grow with the sizes, and with the `depth` of a product.
  static void ExpectClose(const Dense& actual, const Dense& expected, int64_t depth = 0) {
    const Dense error = Generate(actual.rows, actual.columns, [&](int64_t i, int64_t j) {
      return actual(i, j) - expected(i, j);
    });
    EXPECT_LE(Norm(error), static_cast<double>(16 + 2 * (actual.rows + actual.columns) + depth) *
                               std::numeric_limits<R>::epsilon() * Norm(expected));
  }
  static void ExpectOrthonormalColumns(const Dense& q) {
    ExpectClose(Adjoint(q) * q, Diagonal(q.columns, q.columns, [](int64_t) { return 1; }), q.rows);
  }

  void CheckEigh(MatrixOp op, int style) {
    const int64_t n = op.columns = op.rows;
    op.lower = style % 2 == 0;
    std::vector<T> whole = Batch(op, [&](int64_t b) {
      const Dense x = Awkward(n, n, style + b);
      return Generate(n, n, [&](int64_t i, int64_t j) { return x(i, j) + conj(x(j, i)); });
    });
    std::vector<T> a =
        Batch(op, [&](int64_t b) { return Triangle(Read(whole, b, n, n), op.lower, NAN); });
    std::vector<T> vectors(a.size());
    std::vector<R> values(op.batch * n);
    std::vector<int32_t> info(op.batch);
    Run(op, {a}, {vectors, values, info}, [&](int64_t b) {
      const Dense v = Read(vectors, b, n, n);
      ExpectOrthonormalColumns(v);
      ExpectClose(v * Diagonal(n, n, [&](int64_t i) { return values[b * n + i]; }) * Adjoint(v),
                  Read(whole, b, n, n));
      EXPECT_TRUE(std::is_sorted(&values[b * n], &values[b * n] + n));
      for (int64_t j = 0; j < n; ++j) EXPECT_EQ(v(0, j), std::abs(v(0, j).real()));
      EXPECT_EQ(info[b], 0);
    });
  }

  void CheckSvd(MatrixOp op, int style) {
    const int64_t m = op.rows;
    const int64_t n = op.columns;
    const int64_t k = std::min(m, n);
    const bool full = style % 3 == 1 && m < 150;
    op.vectors = full ? MatrixOp::Vectors::kFull : MatrixOp::Vectors::kThin;
    const int64_t left = full ? m : k;
    const int64_t right = full ? n : k;
    std::vector<T> a = Batch(op, [&](int64_t b) { return Awkward(m, n, style + b); });
    std::vector<R> values(op.batch * k);
    std::vector<int32_t> info(op.batch);
    std::vector<T> u(op.batch * m * left);
    std::vector<T> v(op.batch * right * n);
    Run(op, {a}, {values, info, u, v}, [&](int64_t b) {
      ExpectOrthonormalColumns(Read(u, b, m, left));
      ExpectOrthonormalColumns(Adjoint(Read(v, b, right, n)));
      ExpectClose(Read(u, b, m, left) *
                      Diagonal(left, right, [&](int64_t i) { return values[b * k + i]; }) *
                      Read(v, b, right, n),
                  Read(a, b, m, n));
      EXPECT_TRUE(std::is_sorted(&values[b * k], &values[b * k] + k, std::greater()));
      EXPECT_GE(values[b * k + k - 1], 0);
      EXPECT_EQ(info[b], 0);
    });
    op.vectors = MatrixOp::Vectors::kNone;
    std::vector<R> alone(values.size());
    Run(op, {a}, {alone, info},
        [&](int64_t b) { ExpectClose(Read(alone, b, 1, k), Read(values, b, 1, k)); });
  }

  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed)
  std::normal_distribution<double> normal_;
};

using Types = testing::Types<float, double, std::complex<float>, std::complex<double>>;
TYPED_TEST_SUITE(Matrices, Types, testing::internal::DefaultNameGenerator);

TYPED_TEST(Matrices, Cholesky) {
  this->ForShapes(kCholesky, [&](MatrixOp op) {
    const int64_t n = op.columns = op.rows = std::min<int64_t>(op.rows, 150);
    op.lower = this->random_() % 2 == 0;
    auto whole = this->Batch(op, [&](int64_t) {
      const Dense x = this->Random(n, 2 * n);
      return x * Adjoint(x);
    });
    auto a = this->Batch(
        op, [&](int64_t b) { return Triangle(this->Read(whole, b, n, n), op.lower, 7); });
    if (op.batch > 1) a[n / 2 * (n + 1)] = -1;
    auto out = a;
    std::vector<int32_t> info(op.batch);
    this->Run(op, {a}, {out, info}, [&](int64_t b) {
      EXPECT_EQ(info[b], b == 0 && op.batch > 1 ? n / 2 + 1 : 0);
      if (info[b] != 0) return;
      const Dense all = this->Read(out, b, n, n);
      const Dense f = Triangle(all, op.lower);
      this->ExpectClose(op.lower ? f * Adjoint(f) : Adjoint(f) * f, this->Read(whole, b, n, n));
      EXPECT_TRUE(all.elements == Triangle(f, op.lower, 7).elements);
    });
  });
}

TYPED_TEST(Matrices, Solve) {
  for (int settings = 0; settings < 16; ++settings) {
    SCOPED_TRACE(settings);
    this->ForShapes(kSolve, [&](MatrixOp op) {
      op.right_columns = op.rows >= 200 ? 1 : op.rows == 21 ? 131 : op.columns % 70;
      const int64_t n = op.columns = op.rows;
      op.lower = (settings & 1) != 0;
      op.unit_diagonal = (settings & 2) != 0;
      op.transposed = (settings & 4) != 0;
      op.conjugated = (settings & 8) != 0;
      auto a = this->Batch(op, [&](int64_t) {
        const Dense x = this->Random(n, n);
        const auto element = [&](int64_t i, int64_t j) {
          return x(i, j) / (3 * std::sqrt(n)) + (i != j ? 0.0 : op.unit_diagonal ? NAN : 3);
        };
        return Triangle(Generate(n, n, element), op.lower, NAN);
      });
      auto rhs = this->Batch(op, [&](int64_t) { return this->Random(n, op.right_columns); });
      auto x = rhs;
      this->Run(op, {a, rhs}, {x}, [&](int64_t b) {
        const Dense t = Triangle(this->Read(a, b, n, n), op.lower);
        const Dense used = Generate(n, n, [&](int64_t i, int64_t j) {
          const Number e = i == j && op.unit_diagonal ? 1 : op.transposed ? t(j, i) : t(i, j);
          return op.conjugated ? conj(e) : e;
        });
        this->ExpectClose(used * this->Read(x, b, n, op.right_columns),
                          this->Read(rhs, b, n, op.right_columns));
      });
    });
  }
}

TYPED_TEST(Matrices, AnInfinitePivotGivesZero) {
  for (const int64_t width : {1, 50}) {
    std::vector<TypeParam> a = {INFINITY};
    std::vector<TypeParam> rhs(width, 3);
    auto x = rhs;
    this->Run({kSolve, this->kType, 1, 1, 1, width}, {a, rhs}, {x},
              [&](int64_t) { EXPECT_EQ(x.back(), TypeParam()); });
  }
}

TYPED_TEST(Matrices, Lu) {
  for (const int style : {0, 2, 3, 7}) {
    this->ForShapes(kLu, [&](const MatrixOp& op) {
      const int64_t m = op.rows;
      const int64_t n = op.columns;
      const int64_t k = std::min(m, n);
      auto a = this->Batch(op, [&](int64_t b) { return this->Awkward(m, n, style + b); });
      auto out = a;
      std::vector<int32_t> pivots(op.batch * k);
      std::vector<int32_t> info(op.batch);
      this->Run(op, {a}, {out, pivots, info}, [&](int64_t b) {
        const Dense f = this->Read(out, b, m, n);
        Dense swapped = this->Read(a, b, m, n);
        int64_t first_zero = 0;
        for (int64_t j = 0; j < k; ++j) {
          for (int64_t c = 0; c < n; ++c) {
            std::swap(swapped.elements[j * n + c],
                      swapped.elements[(pivots[b * k + j] - 1) * n + c]);
          }
          if (first_zero == 0 && f(j, j) == 0.0) first_zero = j + 1;
        }
        const Dense l = Generate(m, k, [&](int64_t i, int64_t j) {
          return i > j ? f(i, j) : i == j ? 1 : 0;
        });
        for (const Number& x : l.elements) ASSERT_LE(abs(x), TestFixture::kComplex ? 1.42 : 1);
        this->ExpectClose(l * Generate(k, n, Triangle(f, false)), swapped);
        EXPECT_EQ(info[b], first_zero);
      });
    });
  }
}

TYPED_TEST(Matrices, Qr) {
  for (const int style : {0, 2, 3, 6, 7}) {
    this->ForShapes(kQr, [&](MatrixOp op) {
      const int64_t m = op.rows;
      const int64_t n = op.columns;
      const int64_t k = op.reflectors = std::min(m, n);
      auto a = this->Batch(op, [&](int64_t b) { return this->Awkward(m, n, style + b); });
      auto packed = a;
      auto out = a;
      std::vector<TypeParam> taus(op.batch * k);
      this->Run(op, {a}, {packed, taus}, [](int64_t) {});
      auto r =
          this->Batch(op, [&](int64_t b) { return Triangle(this->Read(packed, b, m, n), false); });
      op.kind = kFormQ;
      this->Run(op, {packed, taus}, {out}, [&](int64_t b) {
        const Dense q = Generate(m, k, this->Read(out, b, m, n));
        this->ExpectOrthonormalColumns(q);
        this->ExpectClose(q * Generate(k, n, this->Read(r, b, m, n)), this->Read(a, b, m, n));
      });
      op.kind = kMultiplyByQ;
      const int64_t width = op.right_columns = style < 3 ? n : std::min<int64_t>(n, 2);
      const auto first_columns = [&](const auto& all) {
        return this->Batch(op,
                           [&](int64_t b) { return Generate(m, width, this->Read(all, b, m, n)); });
      };
      a = first_columns(a);
      out = r = first_columns(r);
      op.transposed = op.conjugated = style % 2 == 0;
      this->Run(op, {packed, taus, op.transposed ? a : r}, {out}, [&](int64_t b) {
        this->ExpectClose(this->Read(out, b, m, width),
                          this->Read(op.transposed ? r : a, b, m, width));
      });
    });
  }
}

TYPED_TEST(Matrices, Eigh) {
  for (int style = 0; style < this->kStyles; ++style) {
    SCOPED_TRACE(style);
    this->ForShapes(kEigh, [&](const MatrixOp& op) {
      if (op.rows < 150) this->CheckEigh(op, style);
    });
  }
  // Large enough for a reduction in parts.
  this->CheckEigh({kEigh, this->kType, 1, TestFixture::kComplex ? 320 : 450}, 0);
}

TYPED_TEST(Matrices, Svd) {
  for (int style = 0; style < this->kStyles; ++style) {
    SCOPED_TRACE(style);
    this->ForShapes(kSvd, [&](const MatrixOp& op) { this->CheckSvd(op, style); });
  }
  this->CheckSvd({kSvd, this->kType, 1, 430, 240}, 0);
}

TYPED_TEST(Matrices, ASingularValueWhoseSquareIsNoFloat) {
  for (const int64_t n : {3, 40}) {
    const MatrixOp op{.kind = kSvd, .type = this->kType, .batch = 1, .rows = n, .columns = n};
    auto a = this->Batch(op, [&](int64_t) {
      return Diagonal(n, n, [](int64_t i) { return i == 0 ? 1e-25 : i == 1 ? 1e-20 : 1e5; });
    });
    std::vector<typename TestFixture::R> values(n);
    std::vector<int32_t> info(1);
    this->Run(op, {a}, {values, info}, [&](int64_t) {
      EXPECT_NEAR(values[n - 3], 1e5, 0.1);
      EXPECT_NEAR(values[n - 2], 1e-20, 1e-26);
      EXPECT_NEAR(values[n - 1], 1e-25, 1e-31);
    });
  }
}

TYPED_TEST(Matrices, WhatIsNotFiniteSpoilsOnlyItsOwnMatrix) {
  for (const auto kind : {kEigh, kSvd}) {
    for (const int64_t n : {3, 40}) {
      const MatrixOp op{.kind = kind, .type = this->kType, .batch = 3, .rows = n, .columns = n};
      auto a = this->Batch(op, [&](int64_t) { return this->Random(n, n); });
      a[1] = NAN;
      a[n * n + 2] = INFINITY;
      auto vectors = a;
      std::vector<typename TestFixture::R> values(3 * n);
      std::vector<int32_t> info(3);
      std::vector<TestArray> results = {values, info};
      if (kind == kEigh) results.insert(results.begin(), vectors);
      this->Run(op, {a}, results, [&](int64_t b) {
        EXPECT_EQ(info[b], b < 2 ? 1 : 0);
        EXPECT_EQ(std::isnan(values[b * n]), b < 2);
      });
    }
  }
}

}  // namespace
}  // namespace thunkrt
