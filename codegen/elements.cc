#include "codegen/elements.h"

#include <cmath>

namespace thunkrt::codegen {
namespace {

using enum ElementType;

constexpr int kF32MantissaBits = 23;
constexpr int kF32Bias = 127;
constexpr int64_t kF32Infinity = 0x7f800000;
constexpr int64_t kF32Nan = 0x7fc00000;
constexpr int64_t kF32HalfLeastNormal = 1 << (kF32MantissaBits - 1);

Value Code(Value like, uint64_t code) { return like.Int(static_cast<int64_t>(code)); }

// The bits of an f32 for the code of a type that is all exponent, with the bias of f32.
Value DecodeExponent(Value code, const FloatFormat& format) {
  return Select(Equal(code, Code(code, format.nan())), code.Int(kF32Nan),
                Max(ShiftLeft(code, kF32MantissaBits), code.Int(kF32HalfLeastNormal)));
}

Value EncodeExponent(Value bits, const FloatFormat& format) {
  const Value half = bits.Int(kF32HalfLeastNormal);
  const Value rounded = Select(Less(bits, bits.Int(kF32HalfLeastNormal * 3 / 2)), bits.Int(0),
                               ShiftRightLogical(bits + half, kF32MantissaBits));
  return Select(Less(bits.Int(0), bits) & Less(bits, bits.Int(kF32Infinity)), rounded,
                Code(bits, format.nan()));
}

Value DecodeNarrow(Value stored, ElementType type) {
  Ir& ir = *stored.ir;
  const FloatFormat format = FormatOf(type);
  const int dropped = kF32MantissaBits - format.mantissa_bits;
  const Value code = ir.Convert(stored, Type::kI32, false);
  if (type == kBF16) return ir.Bitcast(ShiftLeft(code, dropped), Type::kF32);
  if (format.is_exponent_only()) return ir.Bitcast(DecodeExponent(code, format), Type::kF32);
  const Value magnitude = code & Code(code, format.sign_bit() - 1);
  const Value shifted = ShiftLeft(magnitude, dropped);
  // Multiplying moves the exponent to f32's bias, and normalises subnormal numbers on the way.
  const Value finite = ir.Bitcast(shifted, Type::kF32) *
                       ir.Float(Type::kF32, std::ldexp(1.0, kF32Bias - format.bias));
  Value bits = Select(Less(Code(code, format.largest()), magnitude),
                      shifted | code.Int(kF32Infinity), ir.Bitcast(finite, Type::kI32));
  bits = bits | ShiftLeft(ShiftRightLogical(code, format.magnitude_bits()), 31);
  if (format.non_finite == NonFinite::kNegativeZero) {
    bits = Select(Equal(code, Code(code, format.nan())), code.Int(kF32Nan), bits);
  }
  return ir.Bitcast(bits, Type::kF32);
}

Value EncodeNarrow(Value value, ElementType type) {
  Ir& ir = *value.ir;
  const FloatFormat format = FormatOf(type);
  const int dropped = kF32MantissaBits - format.mantissa_bits;
  const Value bits = ir.Bitcast(value, Type::kI32);
  if (format.is_exponent_only()) return ir.Convert(EncodeExponent(bits, format), Type::kI8);
  Value sign = ShiftLeft(ShiftRightLogical(bits, 31), format.magnitude_bits());
  const Value nan = sign | Code(bits, format.nan());
  const Value size = Abs(value);
  const int64_t rebias = int64_t{kF32Bias - format.bias} << kF32MantissaBits;
  const Value normal = ShiftRightRounding(ir.Bitcast(size, Type::kI32) - bits.Int(rebias), dropped);
  // In a sum with this number, the last bit weighs as much as the least subnormal.
  const Value anchor = value.Float(std::ldexp(1.0, 1 - format.bias + dropped));
  const Value subnormal = ir.Bitcast(size + anchor, Type::kI32) - ir.Bitcast(anchor, Type::kI32);
  const Value magnitude = Select(Less(size, value.Float(std::ldexp(1.0, 1 - format.bias))),
                                 subnormal, Min(normal, Code(bits, format.overflow())));
  if (format.non_finite == NonFinite::kNegativeZero) {
    sign = Select(Equal(magnitude, bits.Int(0)), bits.Int(0), sign);
  }
  return ir.Convert(Select(IsNan(value), nan, sign | magnitude), MemoryType(type));
}

// The nearest f32 whose lower half is zero. A NaN must have such a half already.
Value RoundToUpperHalf(Value value) {
  const Value bits = value.ir->Bitcast(value, Type::kI32);
  return value.ir->Bitcast(ShiftLeft(ShiftRightRounding(bits, 16), 16), Type::kF32);
}

bool IsNarrowInteger(ElementType type) { return IsInteger(type) && BitWidth(type) < 8; }

// Truncates, saturates, and turns NaN into 0.
Value FloatToInteger(Value value, ElementType to) {
  Ir& ir = *value.ir;
  const Type type = RegisterType(to);
  const int value_bits = BitWidth(to) - (IsSigned(to) ? 1 : 0);
  const Value highest = ir.Int(type, static_cast<int64_t>(UINT64_MAX >> (64 - value_bits)));
  const Value lowest = IsSigned(to) ? ~highest : highest.Int(0);
  const double limit = std::ldexp(1.0, value_bits);
  Value result = ir.Convert(value, type, IsSigned(to));
  result = Select(Less(value, value.Float(limit)), result, highest);
  result = Select(Less(value, value.Float(IsSigned(to) ? -limit : 0)), lowest, result);
  return Select(IsNan(value), lowest.Int(0), result);
}

// Rounds an f64 to f32 such that rounding further gives what rounding at once would have: an
// inexact result gets an odd last bit.
Value NarrowToOdd(Value wide) {
  Ir& ir = *wide.ir;
  const Value nearest = ir.Convert(wide, Type::kF32);
  const Value back = Abs(ir.Convert(nearest, Type::kF64));
  const Value bits = ir.Bitcast(nearest, Type::kI32);
  const Value odd = Select(Less(Abs(wide), back), bits - bits.Int(1), bits) | bits.Int(1);
  return ir.Bitcast(Select(Equal(back, Abs(wide)), bits, odd), Type::kF32);
}

Value ConvertReal(const Target& target, Value value, ElementType from, ElementType to) {
  Ir& ir = *value.ir;
  if (from == to) return value;
  if (to == kPred) return ir.Compare(Predicate::kNe, value, ir.Zero(value.type));
  if (IsFloat(from) && IsInteger(to)) return FloatToInteger(value, to);
  if (from == kF64 && IsNarrowFloat(to)) value = NarrowToOdd(value);
  return RoundTo(target, ir.Convert(value, RegisterType(to), IsSigned(from)), to);
}

}  // namespace

Value ShiftRightRounding(Value bits, int count) {
  // Adding just under half of the last kept bit, and that bit, rounds to even.
  const Value odd = ShiftRightLogical(bits, count) & bits.Int(1);
  return ShiftRightLogical(bits + bits.Int((int64_t{1} << (count - 1)) - 1) + odd, count);
}

Value Extend(Value value, int bits, bool is_signed) {
  const int spare = BitWidth(value.type) - bits;
  if (spare <= 0) return value;
  return is_signed ? ShiftRight(ShiftLeft(value, spare), spare)
                   : value & value.Int((1 << bits) - 1);
}

Type RegisterType(ElementType type) {
  if (type == kPred) return Type::kBool;
  return IsNarrowFloat(type) ? Type::kF32 : MemoryType(type);
}

Type MemoryType(ElementType type) {
  type = RealType(type);
  return type == kF32 ? Type::kF32 : type == kF64 ? Type::kF64 : IntegerType(8 * ByteWidth(type));
}

Value FromMemory(const Target& target, Value stored, ElementType type) {
  Ir& ir = *stored.ir;
  if (type == kPred) return ir.Compare(Predicate::kNe, stored, stored.Int(0));
  if (type == kF16 && target.traits().converts_f16) {
    return ir.Convert(ir.Bitcast(stored, Type::kF16), Type::kF32);
  }
  if (IsNarrowInteger(type)) return RoundTo(target, stored, type);
  return IsNarrowFloat(type) ? DecodeNarrow(stored, type) : stored;
}

Value ToMemory(const Target& target, Value value, ElementType type) {
  Ir& ir = *value.ir;
  if (type == kPred) return ir.Convert(value, Type::kI8, false);
  if (type == kF16 && target.traits().converts_f16) {
    return ir.Bitcast(ir.Convert(value, Type::kF16), Type::kI16);
  }
  if (type == kBF16) {
    return ir.Convert(ShiftRightLogical(ir.Bitcast(value, Type::kI32), 16), Type::kI16);
  }
  if (IsNarrowInteger(type)) return Extend(value, BitWidth(type), false);
  return IsNarrowFloat(type) ? EncodeNarrow(value, type) : value;
}

Value RoundTo(const Target& target, Value value, ElementType type) {
  if (IsNarrowInteger(type)) return Extend(value, BitWidth(type), IsSigned(type));
  if (!IsNarrowFloat(type)) return value;
  if (type != kBF16) return FromMemory(target, ToMemory(target, value, type), type);
  Ir& ir = *value.ir;
  if (target.is_gpu()) {
    return FromMemory(target, ir.Bitcast(ir.Convert(value, Type::kBF16), Type::kI16), type);
  }
  const Value nan = CopySign(ir.Bitcast(ir.Int(Type::kI32, kF32Nan), Type::kF32), value);
  return Select(IsNan(value), nan, RoundToUpperHalf(value));
}

// The host's arithmetic passes an operand's NaN on, or makes one with no payload.
Value RoundArithmetic(const Target& target, Value value, ElementType type) {
  return type == kBF16 && !target.is_gpu() ? RoundToUpperHalf(value) : RoundTo(target, value, type);
}

Values ConstantElement(Ir& ir, const Target& target, const Literal& literal) {
  const ElementType type = literal.shape().type;
  const Type stored = MemoryType(type);
  Values element;
  for (size_t part = 0; part < ComponentCount(type); ++part) {
    const auto bits = static_cast<int64_t>(literal.Bits(static_cast<int64_t>(part)));
    element.push_back(
        FromMemory(target, ir.Bitcast(ir.Int(IntegerType(BitWidth(stored)), bits), stored), type));
  }
  return element;
}

Values ZeroElement(Ir& ir, ElementType type) {
  Values zero(ComponentCount(type), ir.Zero(RegisterType(type)));
  return zero;
}

Values ConvertElement(const Target& target, const Values& element, ElementType from,
                      ElementType to) {
  const auto convert = [&](Value part) {
    return ConvertReal(target, part, RealType(from), RealType(to));
  };
  const Value real = convert(element[0]);
  if (IsComplex(to)) return {real, IsComplex(from) ? convert(element[1]) : real.Float(0)};
  return {to == kPred && IsComplex(from) ? real | convert(element[1]) : real};
}

}  // namespace thunkrt::codegen
