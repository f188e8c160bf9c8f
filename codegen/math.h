// Transcendental functions of f32 and f64 values.
#pragma once

#include <limits>

#include "codegen/target.h"

namespace thunkrt::codegen {

// The function that C calls `name`, such as "exp" or "atan2". The common ones are inline vector
// code, and the others call the target's library. All are within four units in the last place.
Value MathFunction(const Target& target, absl::string_view name, const Values& arguments);

// MathFunction(), for code that calls it often.
class MathCaller {
 public:
  explicit MathCaller(const Target& target) : target_(target) {}

  Value operator()(absl::string_view name, Value a, Value b = {}) const {
    return MathFunction(target_, name, b ? Values{a, b} : Values{a});
  }

 private:
  const Target& target_;
};

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// All false for NaN.
inline Value Equals(Value x, double value) { return Equal(x, x.Float(value)); }
inline Value Below(Value x, double bound) { return Less(x, x.Float(bound)); }
inline Value Above(Value x, double bound) { return Less(x.Float(bound), x); }
inline Value IsInfinite(Value x) { return Equals(Abs(x), kInfinity); }

// These two leave NaN as it is.
inline Value AtMost(Value x, double bound) { return Select(Above(x, bound), x.Float(bound), x); }
inline Value AtLeast(Value x, double bound) { return Select(Below(x, bound), x.Float(bound), x); }

inline Value SquareRoot(Value x) { return x.ir->Map("llvm.sqrt", {x}); }
inline Value MulAdd(Value a, Value b, Value c) { return a.ir->Map("llvm.fmuladd", {a, b, c}); }
// The highest coefficient comes first.
Value Polynomial(Value x, absl::Span<const double> coefficients);

}  // namespace thunkrt::codegen
