#include "codegen/elementwise.h"

#include "base/status.h"
#include "codegen/complex.h"
#include "codegen/elements.h"
#include "codegen/math.h"
#include "codegen/special_functions.h"

namespace thunkrt::codegen {
namespace {

using enum Opcode;

Value Ordered(Direction direction, Value a, Value b, bool is_unsigned) {
  // Direction and Predicate list the comparisons in the same order.
  constexpr int kToUnsigned = static_cast<int>(Predicate::kULt) - static_cast<int>(Predicate::kLt);
  const int shift = is_unsigned && direction >= Direction::kLt ? kToUnsigned : 0;
  return a.ir->Compare(static_cast<Predicate>(static_cast<int>(direction) + shift), a, b);
}

Value EmitCompare(const CompareAttr& attr, ElementType type, const Values& a, const Values& b) {
  if (IsComplex(type)) {
    const Value same_real = Equal(a[0], b[0]);
    const auto compare = [&](size_t part) {
      return Ordered(attr.direction, a[part], b[part], false);
    };
    return Select(same_real, compare(1), compare(0));
  }
  if (IsFloat(type) && attr.total_order) {
    return Ordered(attr.direction, TotalOrderKey(a[0]), TotalOrderKey(b[0]), false);
  }
  return Ordered(attr.direction, a[0], b[0], !IsFloat(type) && !IsSigned(type));
}

// IEEE's maximum or minimum in three quick instructions, where LLVM's is a chain of six. The plain
// comparisons give the same value both ways round, unless a zero's sign or a NaN is at stake.
// Joining their bits keeps any NaN, and any minus.
Value VectorExtremum(bool largest, Value a, Value b) {
  Ir& ir = *a.ir;
  const Type bits = IntegerType(BitWidth(a.type));
  const auto pick = [&](Value x, Value y) {
    return ir.Bitcast(Select(largest ? Less(y, x) : Less(x, y), x, y), bits);
  };
  const Value one_way = pick(a, b);
  const Value other_way = pick(b, a);
  Value joined = one_way | other_way;
  if (largest) joined = joined ^ ((one_way ^ other_way) & ir.Bitcast(a.Float(-0.0), bits));
  return ir.Bitcast(joined, a.type);
}

Value Extremum(ElementType type, bool largest, Value a, Value b) {
  if (IsFloat(type)) return a.ir->Map(largest ? "llvm.maximum" : "llvm.minimum", {a, b});
  return Select(Ordered(largest ? Direction::kGt : Direction::kLt, a, b, !IsSigned(type)), a, b);
}

// x / 0 has all bits set and x % 0 is x. The one quotient that overflows wraps.
Value DivideIntegers(const Target& target, Opcode opcode, bool is_signed, Value a, Value b) {
  Ir& ir = *a.ir;
  const Value by_zero = Equal(b, b.Int(0));
  Value unsafe = by_zero;
  if (is_signed) {
    const Value lowest = a.Int(static_cast<int64_t>(uint64_t{1} << (BitWidth(a.type) - 1)));
    unsafe = unsafe | (Equal(a, lowest) & Equal(b, b.Int(-1)));
  }
  const Value divisor = Select(unsafe, b.Int(1), b);
  // The host divides vectors of floats alone, and an f64 has digits enough for 32-bit integers.
  if (!target.is_gpu() && b.lanes > 1 && BitWidth(a.type) <= 32) {
    const auto wide = [&](Value x) { return ir.Convert(x, Type::kF64, is_signed); };
    const Value quotient = ir.Convert(wide(a) / wide(divisor), a.type, is_signed);
    return opcode == kDivide ? Select(by_zero, a.Int(-1), quotient)
                             : Select(by_zero, a, a - quotient * divisor);
  }
  if (opcode == kDivide) {
    return Select(by_zero, a.Int(-1),
                  ir.Binary(is_signed ? BinaryOp::kDiv : BinaryOp::kUDiv, a, divisor));
  }
  return Select(by_zero, a, ir.Binary(is_signed ? BinaryOp::kRem : BinaryOp::kURem, a, divisor));
}

Value IntegerPower(bool is_signed, Value base, Value exponent) {
  Ir& ir = *base.ir;
  const int lanes = std::max(base.lanes, exponent.lanes);
  const Value power = ir.For(
      ir.Index(0), ir.Index(BitWidth(base.type)), ir.Index(1),
      {ir.Splat(base.Int(1), lanes), ir.Splat(base, lanes), ir.Splat(exponent, lanes)},
      [&](Value, const Values& x) {
        const Value is_even = Equal(x[2] & base.Int(1), base.Int(0));
        return Values{Select(is_even, x[0], x[0] * x[1]), x[1] * x[1], ShiftRightLogical(x[2], 1)};
      })[0];
  if (!is_signed) return power;
  // With a negative exponent, only 1 and -1 do not round to 0.
  const Value is_unit = Equal(base, base.Int(1)) | Equal(base, base.Int(-1));
  return Select(Less(exponent, base.Int(0)) & ~is_unit, base.Int(0), power);
}

Value EmitInteger(const Target& target, Opcode opcode, ElementType type, Value a, Value b) {
  Ir& ir = *a.ir;
  const bool is_signed = IsSigned(type);
  const int width = BitWidth(type);
  const auto raw_bits = [&] { return Extend(a, width, false); };
  const auto in_range = [&] { return ir.Compare(Predicate::kULt, b, b.Int(width)); };
  switch (opcode) {
    case kAbs:
      return is_signed ? Max(a, -a) : a;
    case kAdd:
      return type == ElementType::kPred ? a | b : a + b;
    case kAnd:
      return a & b;
    case kClz:
      return ir.Call("llvm.ctlz", a.type, {raw_bits(), ir.Int(Type::kBool, 0)}, a.lanes) -
             a.Int(BitWidth(a.type) - width);
    case kDivide:
    case kRemainder:
      return DivideIntegers(target, opcode, is_signed, a, b);
    case kMultiply:
      return type == ElementType::kPred ? a & b : a * b;
    case kNegate:
      return -a;
    case kNot:
      return ~a;
    case kOr:
      return a | b;
    case kPopcnt:
      return ir.Map("llvm.ctpop", {raw_bits()});
    case kPower:
      return IntegerPower(is_signed, a, b);
    case kShiftLeft:
      return Select(in_range(), ir.Binary(BinaryOp::kShl, a, b), a.Int(0));
    case kShiftRightArithmetic:
      return ir.Binary(BinaryOp::kShr, Extend(a, width, true),
                       Select(in_range(), b, b.Int(width - 1)));
    case kShiftRightLogical:
      return Select(in_range(), ir.Binary(BinaryOp::kUShr, raw_bits(), b), a.Int(0));
    case kSign:
      return Extremum(type, false, is_signed ? Max(a, a.Int(-1)) : a, a.Int(1));
    case kSubtract:
      return a - b;
    default:
      CHECK(opcode == kXor);
      return a ^ b;
  }
}

// What C calls the function.
absl::string_view MathName(Opcode opcode) {
  switch (opcode) {
    case kCos:
      return "cos";
    case kExp:
      return "exp";
    case kExpm1:
      return "expm1";
    case kLog1p:
      return "log1p";
    case kPower:
      return "pow";
    case kRemainder:
      return "fmod";
    case kSin:
      return "sin";
    default:
      return Name(opcode);
  }
}

// A GPU divides in a dozen steps with a branch, and in many more for a zero. Where the lanes share
// the divisor, its reciprocal in f64 is quicker. That is exact enough to round to the same f32, but
// for a tie between two subnormal numbers.
Value DivideFloats(const Target& target, Value a, Value b) {
  if (!target.is_gpu() || a.type != Type::kF32 || a.lanes == 1 || b.lanes > 1) return a / b;
  Ir& ir = *a.ir;
  const Value reciprocal = ir.Float(Type::kF64, 1) / ir.Convert(b, Type::kF64);
  return ir.Convert(ir.Convert(a, Type::kF64) * reciprocal, Type::kF32);
}

Value EmitFloat(const Target& target, Opcode opcode, Value a, Value b) {
  Ir& ir = *a.ir;
  switch (opcode) {
    case kAdd:
      return a + b;
    case kBesselI1e:
      return BesselI1e(target, a);
    case kCeil:
      return ir.Map("llvm.ceil", {a});
    case kDigamma:
      return Digamma(target, a);
    case kDivide:
      return DivideFloats(target, a, b);
    case kErfc:
      return Erfc(target, a);
    case kErfInv:
      return ErfInv(target, a);
    case kFloor:
      return ir.Map("llvm.floor", {a});
    case kLgamma:
      return Lgamma(target, a);
    case kLogistic:
      return a.Float(1) / (a.Float(1) + MathFunction(target, "exp", {-a}));
    case kMultiply:
      return a * b;
    case kPolygamma:
      return Polygamma(target, a, b);
    case kRoundAway:
      return ir.Map("llvm.round", {a});
    case kRoundEven:
      return ir.Map("llvm.rint", {a});
    case kRsqrt:
      return a.Float(1) / SquareRoot(a);
    case kSign:
      return Select(Less(a.Float(0), Abs(a)), CopySign(a.Float(1), a), a);
    case kSqrt:
      return SquareRoot(a);
    case kSubtract:
      return a - b;
    case kZeta:
      return Zeta(target, a, b);
    default:
      return MathCaller(target)(MathName(opcode), a, b);
  }
}

// The bits of a float in its own format, and back.
Value BitsOf(const Target& target, Value x, ElementType type) {
  return x.ir->Bitcast(ToMemory(target, x, type), IntegerType(8 * ByteWidth(type)));
}

Value WithBits(const Target& target, Value bits, ElementType type) {
  return FromMemory(target, bits.ir->Bitcast(bits, MemoryType(type)), type);
}

Value NextAfter(const Target& target, ElementType type, Value from, Value to) {
  const FloatFormat format = FormatOf(type);
  const Value bits = BitsOf(target, from, type);
  const Value sign = bits.Int(static_cast<int64_t>(format.sign_bit()));
  const Value shrinks = Less(from, to) ^ Above(from, 0);
  Value next = bits + Select(shrinks, bits.Int(-1), bits.Int(1));
  next = Select(Equals(from, 0), Select(Below(to, 0), sign | bits.Int(1), bits.Int(1)), next);
  if (format.non_finite == NonFinite::kNegativeZero) {
    next = Select(Equal(next, sign), bits.Int(0), next);
  }
  const Value value = Select(Equal(from, to), to, WithBits(target, next, type));
  return Select(IsNan(from) | IsNan(to), from.Float(kNan), value);
}

// What is subnormal in the reduced format becomes zero.
Value ReducePrecision(const Target& target, ElementType type, const PrecisionAttr& attr, Value x) {
  if (!FormatOf(type).has_infinity()) {
    return RoundTo(target, ReducePrecision(target, ElementType::kF32, attr, x), type);
  }
  const FloatFormat format = FormatOf(type);
  const int m = format.mantissa_bits;
  Value bits = BitsOf(target, Abs(x), type);
  if (attr.mantissa_bits < m) {
    const int dropped = m - static_cast<int>(attr.mantissa_bits);
    bits = ShiftLeft(ShiftRightRounding(bits, dropped), dropped);
  }
  if (attr.exponent_bits < format.exponent_bits) {
    const int reach = (1 << (attr.exponent_bits - 1)) - 1;
    const Value exponent = ShiftRightLogical(bits, m);
    bits = Select(Less(bits.Int(format.bias + reach), exponent),
                  bits.Int(static_cast<int64_t>(format.overflow())), bits);
    bits = Select(Less(bits.Int(format.bias - reach), exponent), bits, bits.Int(0));
  }
  return Select(IsNan(x), x, CopySign(WithBits(target, bits, type), x));
}

// In the order of the real parts, then of the imaginary ones.
Values ExtremeElement(const Target& target, ElementType type, bool largest, const Values& a,
                      const Values& b) {
  if (IsFloat(type) && !target.is_gpu() && std::max(a[0].lanes, b[0].lanes) > 1) {
    return {VectorExtremum(largest, a[0], b[0])};
  }
  if (!IsComplex(type)) return {Extremum(type, largest, a[0], b[0])};
  const Value wins = EmitCompare({largest ? Direction::kGe : Direction::kLe}, type, a, b);
  return SelectEach(wins | IsNan(a[0]) | IsNan(a[1]), a, b);
}

}  // namespace

Values EmitElementwise(const Target& target, const Instruction& instruction,
                       const std::vector<Values>& operands) {
  const Opcode opcode = instruction.opcode;
  const ElementType type = instruction.operands.back()->type();
  const Value a = operands[0][0];
  const Value b = operands.size() > 1 ? operands[1][0] : Value{};
  switch (opcode) {
    case kBitcastConvert:
      if (type == instruction.type()) return operands[0];
      return {WithBits(target, ToMemory(target, a, type), instruction.type())};
    case kClamp:
      return ExtremeElement(target, type, false,
                            ExtremeElement(target, type, true, operands[0], operands[1]),
                            operands[2]);
    case kCompare:
      return {EmitCompare(instruction.attr<CompareAttr>(), type, operands[0], operands[1])};
    case kComplex:
      return {a, b};
    case kConvert:
      return ConvertElement(target, operands[0], type, instruction.type());
    case kFma:
      return {RoundTo(target, a.ir->Map("llvm.fma", {a, b, operands[2][0]}), type)};
    case kImag:
      return {IsComplex(type) ? operands[0][1] : a.Float(0)};
    case kIsFinite:
      return {Below(Abs(a), kInfinity)};
    case kMaximum:
    case kMinimum:
      return ExtremeElement(target, type, opcode == kMaximum, operands[0], operands[1]);
    case kNextAfter:
      return {NextAfter(target, type, a, b)};
    case kReal:
      return {a};
    case kReducePrecision:
      return {ReducePrecision(target, type, instruction.attr<PrecisionAttr>(), a)};
    case kSelect:
      return SelectEach(a, operands[1], operands[2]);
    default:
      break;
  }
  if (IsComplex(type)) return EmitComplex(target, opcode, operands[0], operands.back());
  if (!IsFloat(type)) return {RoundTo(target, EmitInteger(target, opcode, type, a, b), type)};
  if (opcode == kAbs) return {Abs(a)};
  if (opcode == kNegate) return {FormatOf(type).has_infinity() ? -a : RoundTo(target, -a, type)};
  const bool is_basic = opcode == kAdd || opcode == kSubtract || opcode == kMultiply ||
                        opcode == kDivide || opcode == kExp;
  return {(is_basic ? RoundArithmetic : RoundTo)(target, EmitFloat(target, opcode, a, b), type)};
}

Values ApplyScalarComputation(const Target& target, const Computation& computation,
                              const Values& arguments, const Instruction* wanted) {
  std::vector<Values> values(computation.size());
  auto next = arguments.begin();
  for (const Instruction* parameter : computation.parameters()) {
    while (values[parameter->id].size() < ComponentCount(parameter->type())) {
      values[parameter->id].push_back(*next++);
    }
  }
  for (const Instruction* instruction : computation.instructions()) {
    std::vector<Values> operands;
    operands.reserve(instruction->operands.size());
    for (const Instruction* operand : instruction->operands) {
      operands.push_back(values[operand->id]);
    }
    Values& value = values[instruction->id];
    if (instruction->opcode == kConstant) {
      value = ConstantElement(*arguments[0].ir, target, instruction->literal());
    } else if (IsElementwise(instruction->opcode) || instruction->opcode == kBitcastConvert) {
      value = EmitElementwise(target, *instruction, operands);
    } else {  // A tuple, or a change of shape that leaves one element.
      for (const Values& operand : operands) value = Concatenate(value, operand);
    }
  }
  return values[(wanted ? wanted : computation.root())->id];
}

Value TotalOrderKey(Value x) {
  const Value bits = x.ir->Bitcast(x, IntegerType(BitWidth(x.type)));
  return bits ^ ShiftRightLogical(ShiftRight(bits, BitWidth(x.type) - 1), 1);
}

Values Concatenate(Values a, const Values& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

}  // namespace thunkrt::codegen
