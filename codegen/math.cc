#include "codegen/math.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "codegen/lanes.h"

namespace thunkrt::codegen {
namespace {

// What differs between f32 and f64.
struct Precision {
  int mantissa_bits;
  int bias;
  double ln2_high;  // ln 2 in two parts. The first has so few bits that its multiples are exact.
  double ln2_low;
  int exp_degree;  // Of Taylor series that reach the last bit.
  int log_terms;
};

const Precision& PrecisionOf(Value x) {
  // NOLINTBEGIN(modernize-use-std-numbers): these are cut short on purpose.
  static constexpr Precision kSingle{23, 127, 0x1.62e4p-1, 0x1.7f7d1cf79abcap-20, 7, 4};
  static constexpr Precision kDouble{52, 1023, 0x1.62e42feep-1, 0x1.a39ef35793c76p-33, 13, 10};
  // NOLINTEND(modernize-use-std-numbers)
  return BitWidth(x.type) == 32 ? kSingle : kDouble;
}

Value Bits(Value x) { return x.ir->Bitcast(x, IntegerType(BitWidth(x.type))); }
Value FromBits(Value bits) {
  return bits.ir->Bitcast(bits, bits.type == Type::kI32 ? Type::kF32 : Type::kF64);
}

Value PowerOfTwo(Value exponent) {
  const Precision& precision = PrecisionOf(exponent);
  return FromBits(ShiftLeft(exponent + exponent.Int(precision.bias), precision.mantissa_bits));
}

// The integer nearest to x * factor, which must be modest.
struct Nearest {
  Value as_float;
  Value as_integer;
};

Nearest RoundProduct(Value x, double factor) {
  // In a sum with this, the last bit weighs 1.
  const Value anchor = x.Float(std::ldexp(1.5, PrecisionOf(x).mantissa_bits));
  const Value anchored = MulAdd(x, x.Float(factor), anchor);
  return {anchored - anchor, Bits(anchored) - Bits(anchor)};
}

// x * 2^n, where 2^n may be out of range though the product is not.
Value Scale(const Target& target, Value x, const Nearest& n) {
  if (!target.traits().has_avx512()) {
    const Value half = ShiftRight(n.as_integer, 1);
    return x * PowerOfTwo(half) * PowerOfTwo(n.as_integer - half);
  }
  return ByRegisters(target, {x, n.as_float}, [](const Values& in) {
    Ir& ir = *in[0].ir;
    constexpr int kCurrentRounding = 4;
    return ir.Call(absl::StrCat("llvm.x86.avx512.mask.scalef.",
                                in[0].type == Type::kF32 ? "ps" : "pd", ".512"),
                   in[0].type,
                   {in[0], in[1], in[0], ir.Int(IntegerType(in[0].lanes), -1),
                    ir.Int(Type::kI32, kCurrentRounding)},
                   in[0].lanes);
  });
}

// exp(x) = 2^exponent * (1 + fraction).
struct Exponential {
  Nearest exponent;
  Value fraction;
};

Exponential ReduceExponential(Value x) {
  const Precision& precision = PrecisionOf(x);
  const Nearest exponent = RoundProduct(x, std::numbers::log2e);
  const Value n = exponent.as_float;
  const Value r =
      MulAdd(n, x.Float(-precision.ln2_low), MulAdd(n, x.Float(-precision.ln2_high), x));
  std::vector<double> series = {1. / 2};
  for (int power = 3; power <= precision.exp_degree; ++power) {
    series.insert(series.begin(), series[0] / power);
  }
  return {exponent, MulAdd(Polynomial(r, series), r * r, r)};
}

Value Exp(const Target& target, Value x) {
  const Precision& precision = PrecisionOf(x);
  // Masked attention scores are all down here, and some processors are slow to underflow.
  const Value vanishes =
      Less(x, x.Float(-(precision.bias + precision.mantissa_bits + 1) * std::numbers::ln2));
  const auto [exponent, fraction] = ReduceExponential(
      AtMost(Select(vanishes, x.Float(0), x), (precision.bias + 2) * std::numbers::ln2));
  return Select(vanishes, x.Float(0), Scale(target, fraction + x.Float(1), exponent));
}

// Beyond this, 1 no longer shows in a sum with exp(x), nor exp(-x) in a sum with 1.
constexpr double kModestExponent = 40;

// For |x| up to twice that.
Value ModestExpm1(Value x) {
  const auto [exponent, fraction] = ReduceExponential(x);
  const Value power = PowerOfTwo(exponent.as_integer);
  return MulAdd(power, fraction, power - x.Float(1));
}

Value Expm1(const Target& target, Value x) {
  return Select(Less(x.Float(kModestExponent), x), Exp(target, x),
                CopySign(ModestExpm1(AtLeast(x, -kModestExponent)), x));
}

Value Tanh(Value x) {
  const Value size = AtMost(Abs(x), kModestExponent / 2);
  const Value grown = ModestExpm1(size + size);
  return CopySign(grown / (grown + x.Float(2)), x);
}

Value Log(Value x) {
  const Precision& precision = PrecisionOf(x);
  const int digits = precision.mantissa_bits;
  const Value is_subnormal = Less(x, x.Float(std::ldexp(1.0, 1 - precision.bias)));
  const Value bits = Bits(Select(is_subnormal, x * x.Float(std::ldexp(1.0, digits)), x));
  // x = 2^e * m, with m between sqrt(1/2) and sqrt(2).
  const Value e = ShiftRight(bits - Bits(x.Float(std::numbers::sqrt2 / 2)), digits);
  const Value f = FromBits(bits - ShiftLeft(e, digits)) - x.Float(1);
  // log m = 2 atanh(s) = 2s + s^3 * series, and 2s = f - s * f.
  const Value s = f / (f + x.Float(2));
  const Value z = s * s;
  std::vector<double> series;
  for (int term = precision.log_terms; term > 0; --term) series.push_back(2.0 / (2 * term + 1));
  const Value log_m = MulAdd(s, MulAdd(z, Polynomial(z, series), -f), f);
  const Value n =
      x.ir->Convert(x.ir->Convert(Select(is_subnormal, e - e.Int(digits), e), Type::kI32), x.type);
  Value result =
      MulAdd(n, x.Float(precision.ln2_high), MulAdd(n, x.Float(precision.ln2_low), log_m));
  result = Select(Less(x, x.Float(kInfinity)), result, x);
  result = Select(Less(x, x.Float(0)), x.Float(kNan), result);
  return Select(Equal(x, x.Float(0)), x.Float(-kInfinity), result);
}

Value Log1p(Value x) {
  // The quotient makes up for what rounding took from the sum.
  const Value sum = x + x.Float(1);
  const Value kept = sum - x.Float(1);
  const Value log = Log(sum);
  return Select(Equal(kept, x.Float(0)), x, Select(Equal(kept, x), log, log * (x / kept)));
}

// The rest are for f32 alone.

// The logarithm's error is multiplied by the exponent, so the work is done in f64.
Value Pow(const Target& target, Value x, Value y) {
  Ir& ir = *x.ir;
  const auto is_whole = [&](Value v) { return Equal(ir.Map("llvm.floor", {v}), v); };
  const Value one = x.Float(1);
  const Value wide = Exp(target, ir.Convert(y, Type::kF64) * Log(ir.Convert(Abs(x), Type::kF64)));
  const Value size =
      Select(Equal(Abs(x), one) | Equal(y, y.Float(0)), one, ir.Convert(wide, Type::kF32));
  const Value has_no_root = Less(x, x.Float(0)) & Less(x.Float(-kInfinity), x) & ~is_whole(y);
  const Value is_odd = is_whole(y) & ~is_whole(y * y.Float(0.5));
  return Select(has_no_root, x.Float(kNan), Select(is_odd, CopySign(size, x), size));
}

// sin(x + quarter_turns * pi / 2), for |x| below kModestAngle.
constexpr double kModestAngle = 1e6;
Value ModestSine(Value x, int quarter_turns) {
  Ir& ir = *x.ir;
  const Value wide = ir.Convert(x, Type::kF64);
  const auto [n, turns] = RoundProduct(wide, 2 / std::numbers::pi);
  // pi / 2 in two parts, like ln 2.
  const Value r = ir.Convert(
      MulAdd(n, n.Float(-0x1.0b4611a626331p-34), MulAdd(n, n.Float(-0x1.921fb544p0), wide)),
      Type::kF32);
  const Value z = r * r;
  const Value sine = r * Polynomial(z, {1. / 362880, -1. / 5040, 1. / 120, -1. / 6, 1});
  const Value cosine = Polynomial(z, {-1. / 3628800, 1. / 40320, -1. / 720, 1. / 24, -1. / 2, 1});
  const Value quadrant = ir.Convert(turns, Type::kI32) + ir.Int(Type::kI32, quarter_turns);
  const Value size = Select(Equal(quadrant & quadrant.Int(1), quadrant.Int(0)), sine, cosine);
  return FromBits(Bits(size) ^ ShiftLeft(quadrant & quadrant.Int(2), 30));
}

Value Erf(Value x) {
  const Value size = AtMost(Abs(x), 4);
  // Fits: of erf(x) / x - 1 in x^2 up to 1, and of log erfc(x) in x - 1 from there.
  const Value near =
      MulAdd(size,
             Polynomial(size * size, {7.85378816e-05, -0.000801017352, 0.00518832563, -0.026853811,
                                      0.112835851, -0.376126258, 0.128379166}),
             size);
  const Value far = -ModestExpm1(
      Polynomial(size - x.Float(1), {0.000166690266, -0.00176055222, 0.00981073524, -0.041458676,
                                     -0.843127516, -2.63896615, -1.84960552}));
  return CopySign(Select(Less(size, x.Float(1)), near, far), x);
}

// For f32 on a GPU, whose hardware has 2^x within two units in the last place, and 1 / x within
// one.

Value InHardware(absl::string_view function, Value x) {
  return x.ir->PerLane({x}, [&](const Values& lane) {
    return x.ir->Call(absl::StrCat("llvm.nvvm.", function), x.type, lane);
  });
}

Value GpuExp(Value x) {
  Ir& ir = *x.ir;
  x = ir.Map("llvm.maximum", {ir.Map("llvm.minimum", {x, x.Float(128)}), x.Float(-128)});
  const Value power = x * x.Float(std::numbers::log2e);
  // What rounding took from the power is so small that its exponential is 1 more than it.
  constexpr double kLn2 = std::numbers::ln2_v<float>;
  const Value lost =
      MulAdd(power, x.Float(kLn2 - std::numbers::ln2), MulAdd(power, x.Float(-kLn2), x));
  return InHardware("ex2.approx", power) * (lost + x.Float(1));
}

Value GpuTanh(Value x) {
  const Value size = Abs(x);
  const Value square = x * x;
  // A fit of (tanh(x) / x - 1) / x^2 in x^2, up to 3/4.
  const Value fit = Polynomial(square, {0.00173749507, -0.00765799091, 0.0214523246, -0.0538927385,
                                        0.133326929, -0.33333315});
  const Value grown = InHardware("ex2.approx.ftz", size * x.Float(2 * std::numbers::log2e));
  const Value far =
      MulAdd(InHardware("rcp.approx.ftz.f", grown + x.Float(1)), x.Float(-2), x.Float(1));
  return CopySign(Select(Below(size, 0.75), MulAdd(fit * square, size, size), far), x);
}

// Of glibc's libmvec. Its cube root is left out, since that of 27 is not 3.
bool HasVectorForm(absl::string_view name) {
  static constexpr auto kNames =
      std::to_array<absl::string_view>({"acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh",
                                        "cos", "cosh", "erf", "erfc", "pow", "sin", "sinh", "tan"});
  return std::ranges::count(kNames, name) > 0;
}

// Scalars go this way too, so that a result does not depend on how it was fused.
Value CallVectorForm(const Target& target, absl::string_view function, const Values& arguments) {
  const int lanes = target.traits().vector_lanes;
  const char* const instructions = lanes == 16 ? "e" : lanes == 8 ? "d" : "b";
  return ByRegisters(target, arguments, [&](const Values& in) {
    // The names are those of the x86-64 vector function ABI.
    return in[0].ir->Call(absl::StrCat("_ZGV", instructions, "N", in[0].lanes,
                                       std::string(in.size(), 'v'), "_", function),
                          in[0].type, in, in[0].lanes);
  });
}

Value CallLibrary(const Target& target, absl::string_view name, const Values& arguments) {
  Ir& ir = *arguments[0].ir;
  const Type type = arguments[0].type;
  const std::string function =
      target.MathFunction(absl::StrCat(name, type == Type::kF32 ? "f" : ""));
  if (!target.is_gpu() && HasVectorForm(name)) return CallVectorForm(target, function, arguments);
  const int lanes = std::ranges::max(arguments, {}, &Value::lanes).lanes;
  if (lanes == 1 || target.is_gpu()) {
    return ir.PerLane(arguments, [&](const Values& lane) { return ir.Call(function, type, lane); });
  }
  Values spilled;
  for (const Value& argument : arguments) {
    spilled.push_back(ir.Allocate(type, lanes));
    ir.Store(ir.Splat(argument, lanes), spilled.back());
  }
  ir.For(ir.Index(0), ir.Index(lanes), ir.Index(1), [&](Value lane) {
    Values scalars;
    for (const Value& array : spilled) {
      scalars.push_back(ir.Load(ir.Offset(array, type, lane), type));
    }
    ir.Store(ir.Call(function, type, scalars), ir.Offset(spilled[0], type, lane));
  });
  return ir.Load(spilled[0], type, lanes);
}

Value SineOrCosine(const Target& target, absl::string_view name, Value x) {
  const Value usual = ModestSine(x, name == "cos" ? 1 : 0);
  const Value is_huge = Less(x.Float(kModestAngle), Abs(x));
  return x.ir->If(
      x.ir->Any(is_huge),
      [&] { return Values{Select(is_huge, CallLibrary(target, name, {x}), usual)}; },
      [&] { return Values{usual}; })[0];
}

}  // namespace

Value Polynomial(Value x, absl::Span<const double> coefficients) {
  Value sum;
  for (double coefficient : coefficients) {
    sum = sum ? MulAdd(sum, x, x.Float(coefficient)) : x.Float(coefficient);
  }
  return sum;
}

Value MathFunction(const Target& target, absl::string_view name, const Values& arguments) {
  const Value x = arguments[0];
  if (x.type == Type::kF32 && target.is_gpu()) {
    if (name == "exp") return GpuExp(x);
    if (name == "tanh") return GpuTanh(x);
  }
  if (name == "exp") return Exp(target, x);
  if (name == "expm1") return Expm1(target, x);
  if (name == "log") return Log(x);
  if (name == "log1p") return Log1p(x);
  if (name == "tanh") return Tanh(x);
  if (x.type == Type::kF32 && name == "erf") return Erf(x);
  // A GPU has no vectors to fill, and most are slow at f64.
  if (x.type == Type::kF32 && !target.is_gpu()) {
    if (name == "pow") return Pow(target, x, arguments[1]);
    if (name == "sin" || name == "cos") return SineOrCosine(target, name, x);
  }
  return CallLibrary(target, name, arguments);
}

}  // namespace thunkrt::codegen
