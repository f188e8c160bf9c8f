#include "codegen/special_functions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "codegen/math.h"

namespace thunkrt::codegen {
namespace {

using std::numbers::pi;

// B2, B4, ...
constexpr std::array kBernoulli = {1. / 6,       -1. / 30,      1. / 42, -1. / 30,
                                   5. / 66,      -691. / 2730,  7. / 6,  -3617. / 510,
                                   43867. / 798, -174611. / 330};
// The asymptotic series reach the precision of f64 once the argument has moved up by this.
constexpr int kShift = 10;

Value Floor(Value x) { return x.ir->Map("llvm.floor", {x}); }
Value IsWhole(Value x) { return Equal(Floor(x), x); }
Value IsEven(Value x) { return IsWhole(x * x.Float(0.5)); }
Value IsPole(Value x) { return IsWhole(x) & ~Above(x, 0); }

// The sum of term(x + k) for k below kShift, smallest first.
Value SumOfShifts(Value x, int lanes, absl::FunctionRef<Value(Value)> term) {
  Ir& ir = *x.ir;
  return ir.For(ir.Index(0), ir.Index(kShift), ir.Index(1), {ir.Splat(x.Float(0), lanes)},
                [&](Value step, const Values& sum) {
                  const Value k = ir.Convert(ir.Index(kShift - 1) - step, x.type);
                  return Values{sum[0] + term(x + k)};
                })[0];
}

// By the Euler-Maclaurin formula, for q > 0.
Value PositiveZeta(const MathCaller& call, Value s, Value q) {
  const Value one = s.Float(1);
  const Value head =
      SumOfShifts(q, std::max(s.lanes, q.lanes), [&](Value base) { return call("pow", base, -s); });
  const Value end = q + q.Float(kShift);
  Value factor = s / (end + end);
  Value series = one / (s - one) + s.Float(0.5) / end;
  double n = 2;
  for (const double bernoulli : kBernoulli) {
    series = MulAdd(factor / end, s.Float(bernoulli), series);
    factor =
        factor * (s + s.Float(n - 1)) * (s + s.Float(n)) / (end * end * s.Float((n + 1) * (n + 2)));
    n += 2;
  }
  const Value weight = call("pow", end, one - s);
  return Select(Equals(weight, 0), head, MulAdd(weight, series, head));
}

Value WideZeta(const MathCaller& call, Value s, Value q) {
  Ir& ir = *s.ir;
  const Value one = s.Float(1);
  const Value is_negative = Below(q, 0);
  const Value start = Select(is_negative, q - Floor(q), q);
  const Value positive = PositiveZeta(call, s, start);
  // The terms below zero mirror a finite run of terms above it.
  const auto with_negative_terms = [&] {
    const Value run = PositiveZeta(call, s, one - start) - PositiveZeta(call, s, one - q);
    return Values{Select(is_negative, positive + Select(IsEven(s), run, -run), positive)};
  };
  Value zeta = ir.If(ir.Any(is_negative), with_negative_terms, [&] { return Values{positive}; })[0];
  zeta = Select(IsPole(q), Select(IsEven(s), s.Float(kInfinity), s.Float(kNan)), zeta);
  zeta = Select(Below(s, 1) | (~Above(q, 0) & ~IsWhole(s)), s.Float(kNan), zeta);
  return Select(Equals(s, 1), s.Float(kInfinity), zeta);
}

Value Widen(Value x) { return x.ir->Convert(x, Type::kF64); }

}  // namespace

Value BesselI1e(const Target& target, Value x) {
  // Where the asymptotic series, which diverges, has a term below the type's precision.
  const bool is_f32 = x.type == Type::kF32;
  const double boundary = is_f32 ? 10 : 20;
  const Value one = x.Float(1);
  const Value size = Abs(x);
  const Value square = x * x;
  Value near = one;
  for (int k = is_f32 ? 17 : 35; k > 0; --k) {
    near = MulAdd(near, square * x.Float(0.25 / (k * (k + 1))), one);
  }
  near = near * MathCaller(target)("exp", -size) * size * x.Float(0.5);
  const Value inverse = one / size;
  Value far = one;
  for (int k = is_f32 ? 12 : 28; k > 0; --k) {
    far = MulAdd(far, inverse * x.Float((2 * k - 3) * (2 * k + 1) / (8.0 * k)), one);
  }
  far = far / (SquareRoot(size) * SquareRoot(x.Float(2 * pi)));
  return CopySign(Select(Below(size, boundary), near, far), x);
}

Value Digamma(const Target& target, Value x) {
  const MathCaller call(target);
  const Value one = x.Float(1);
  const Value is_negative = Below(x, 0);
  const Value start = Select(is_negative, one - x, x);
  const Value end = start + x.Float(kShift);
  const Value inverse2 = one / (end * end);
  Value series = x.Float(0);
  for (int k = x.type == Type::kF32 ? 3 : 8; k > 0; --k) {
    series = (series + x.Float(kBernoulli[k - 1] / (2 * k))) * inverse2;
  }
  const Value positive = call("log", end) - x.Float(0.5) / end - series -
                         SumOfShifts(start, x.lanes, [&](Value y) { return one / y; });
  const auto reflected = [&] {
    const Value angle = (x - x.ir->Map("llvm.rint", {x})) * x.Float(pi);
    return Values{Select(is_negative, positive - x.Float(pi) / call("tan", angle), positive)};
  };
  const Value value =
      x.ir->If(x.ir->Any(is_negative), reflected, [&] { return Values{positive}; })[0];
  return Select(IsPole(x), x.Float(kNan), value);
}

Value Erfc(const Target& target, Value x) {
  const MathCaller call(target);
  if (x.type != Type::kF32) return call("erfc", x);
  const Value size = AtMost(Abs(x), 10.2);
  const Value t = x.Float(2) / (x.Float(2) + size);
  // A fit of exp(x^2) erfc(x) / t.
  const Value scaled = Polynomial(
      t - x.Float(0.5), {0.0129315484, -0.0682030128, 0.0462015018, 0.0975040656, -0.102932253,
                         -0.172033686, 0.145742166, 0.558943333, 0.687160946, 0.510791356});
  // Rounding x^2 would cost up to six bits, so its larger part is an exact square.
  const Value high = Floor(size * x.Float(256)) * x.Float(1. / 256);
  const Value tail =
      t * scaled * call("exp", (high - size) * (high + size)) * call("exp", -(high * high));
  return Select(Below(x, 0), x.Float(2) - tail, tail);
}

Value ErfInv(const Target& target, Value x) {
  const MathCaller call(target);
  const Value size = Abs(x);
  const Value rest = x.Float(1) - size;
  const Value w = -call("log", rest * (x.Float(1) + size));
  const Value root = SquareRoot(w);
  // Fits of erfinv(x) / x, to the precision of f32.
  const Value centre = Polynomial(
      w - x.Float(2), {6.90017019e-08, 2.16154324e-07, -4.88945527e-06, 7.86827644e-06,
                       0.000215989663, -0.00169245718, -0.0019681912, 0.249768159, 1.37721522});
  Value tail =
      Polynomial(root - x.Float(3),
                 {0.000121266163, -0.000323006358, -5.50440503e-05, 0.00149971771, -0.00360356746,
                  0.00568215424, -0.00763509841, 0.00944577457, 1.0016748, 2.83297679});
  if (x.type == Type::kF64) {
    tail = Select(
        Below(root, 4), tail,
        Polynomial(root - x.Float(5), {4.87678458e-06, -2.17854021e-05, 7.5878227e-05,
                                       -0.000213842107, -0.000138710078, 1.0103003, 4.8499064}));
  }
  Value y = size * Select(Below(w, 4), centre, tail);
  if (x.type == Type::kF64) {
    // One step of Halley's method triples the digits.
    const Value excess = Select(Below(size, 0.5), call("erf", y) - size, rest - call("erfc", y));
    const Value step = excess * call("exp", y * y) * x.Float(0.5 / std::numbers::inv_sqrtpi);
    y = y - step / MulAdd(y, step, x.Float(1));
  }
  return CopySign(Select(Equals(size, 1), x.Float(kInfinity), y), x);
}

// Stirling's series loses digits near the roots, which only f32 can spare.
Value Lgamma(const Target& target, Value x) {
  const MathCaller call(target);
  if (x.type != Type::kF32 || target.is_gpu()) return call("lgamma", x);
  const Value wide = Widen(x);
  const Value is_negative = Below(x, 0);
  const Value start = Select(is_negative, wide.Float(1) - wide, Abs(wide));
  // The logarithm of this product takes the shift back. It cannot overflow.
  constexpr int kSteps = 7;
  Value skipped = start;
  for (int k = 1; k < kSteps; ++k) skipped = skipped * (start + wide.Float(k));
  const Value end = start + wide.Float(kSteps);
  const Value inverse = wide.Float(1) / end;
  std::vector<double> series;
  for (int k = 8; k > 0; --k) series.push_back(kBernoulli[k - 1] / (2 * k * (2 * k - 1)));
  const Value positive =
      (end - wide.Float(0.5)) * call("log", end) - end - call("log", skipped) +
      MulAdd(inverse, Polynomial(inverse * inverse, series), wide.Float(std::log(2 * pi) / 2));
  const auto reflected = [&] {
    const Value angle = Abs(wide - x.ir->Map("llvm.rint", {wide})) * wide.Float(pi);
    const Value ratio = wide.Float(pi) / call("sin", angle);
    return Values{Select(is_negative, call("log", ratio) - positive, positive)};
  };
  const Value value = x.ir->Convert(
      x.ir->If(x.ir->Any(is_negative), reflected, [&] { return Values{positive}; })[0], x.type);
  return Select(IsInfinite(x), x.Float(kInfinity),
                Select(Equals(x, 1) | Equals(x, 2), x.Float(0), value));
}

Value Polygamma(const Target& target, Value order, Value x) {
  const MathCaller call(target);
  const Value n = Widen(order);
  const Value s = n + n.Float(1);
  const Value size = call("tgamma", s) * WideZeta(call, s, Widen(x));
  const Value value = Select(Equals(n, 0), Digamma(target, x),
                             x.ir->Convert(Select(IsEven(n), -size, size), x.type));
  return Select(IsWhole(n) & ~Below(n, 0), value, x.Float(kNan));
}

Value Zeta(const Target& target, Value s, Value q) {
  return s.ir->Convert(WideZeta(MathCaller(target), Widen(s), Widen(q)), s.type);
}

}  // namespace thunkrt::codegen
