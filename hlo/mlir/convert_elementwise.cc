#include <algorithm>
#include <limits>
#include <numbers>
#include <utility>

#include "hlo/mlir/converters.h"
#include "hlo/mlir/scope.h"

namespace thunkrt::stablehlo {
namespace {

using enum Opcode;

Attributes ElementwiseAttributes(Scope& s) {
  if (s.op().spec->opcode == kCompare) {
    const size_t direction = s.Choice("comparison_direction", {"EQ", "NE", "LT", "LE", "GT", "GE"});
    return CompareAttr{static_cast<Direction>(direction),
                       s.attr("compare_type").text == "TOTALORDER"};
  }
  if (s.op().spec->opcode == kReducePrecision) {
    return PrecisionAttr{s.Integer("exponent_bits"), s.Integer("mantissa_bits")};
  }
  return {};
}

Values AddElementwise(Scope& s, Values operands) {
  return {s.Add(s.op().spec->opcode, std::move(operands), ElementwiseAttributes(s),
                Shape::Array(s.ResultOrItsType().type))};
}

}  // namespace

Values Elementwise(Scope& s) {
  Values operands = s.operands();
  if (s.op().spec->opcode == kClamp || s.op().spec->opcode == kSelect) {
    for (Instruction*& operand : operands) {
      if (operand->dims().empty()) operand = s.Broadcast(operand, s.operand(1)->dims());
    }
  }
  return AddElementwise(s, std::move(operands));
}

// As in numpy, unless broadcast_dimensions places the operand of lower rank.
Values Broadcasting(Scope& s) {
  int64_t rank = 0;
  for (const Instruction* operand : s.operands()) rank = std::max(rank, operand->shape.rank());
  const auto places = [&](const Instruction* operand) {
    const int64_t missing = rank - operand->shape.rank();
    if (missing == 0 || !s.attr("broadcast_dimensions").present()) {
      return OtherDims(rank, Sequence(missing));
    }
    return s.Integers("broadcast_dimensions");
  };
  Dims dims(rank, 1);
  for (const Instruction* operand : s.operands()) {
    const Dims to = places(operand);
    for (size_t d = 0; d < std::min(to.size(), operand->dims().size()); ++d) {
      if (to[d] >= 0 && to[d] < rank && operand->dims()[d] != 1) dims[to[d]] = operand->dims()[d];
    }
  }
  Values operands;
  for (Instruction* operand : s.operands()) {
    operands.push_back(s.Broadcast(operand, dims, places(operand)));
  }
  return AddElementwise(s, std::move(operands));
}

Values Conjugate(Scope& s) {
  Instruction* x = s.operand(0);
  if (!IsComplex(x->type())) return {x};
  return {s.Add(kComplex, {s.Add(kReal, {x}), s.Add(kNegate, {s.Add(kImag, {x})})})};
}

Values ConstantLike(Scope& s) {
  const Attr& value = s.attr("value");
  const ElementType type = s.ResultOrItsType().type;
  const bool is_float = value.kind == Attr::Kind::kFloat;
  if (!s.ResultOrItsType().is_array() || (!is_float && value.kind != Attr::Kind::kInteger)) {
    return {s.Fail("constant_like needs an integer or a float, and gives an array")};
  }
  return {s.Broadcast(s.Constant(is_float ? Literal::FromDouble(type, value.real)
                                          : Literal::FromInteger(type, value.integer)),
                      s.operand(0)->dims())};
}

Values Exp2(Scope& s) { return {s.Add(kPower, {s.Filled(s.operand(0), 2), s.operand(0)})}; }

// In f64, so that narrower powers of two give whole numbers.
Values Log2(Scope& s) {
  Instruction* x = s.operand(0);
  const auto scaled = [&](Instruction* log) {
    return s.Add(kDivide, {log, s.Filled(log, std::numbers::ln2)});
  };
  if (!IsComplex(x->type())) {
    return {s.Convert(scaled(s.Add(kLog, {s.Convert(x, ElementType::kF64)})), x->type())};
  }
  Instruction* log = s.Add(kLog, {x});
  return {s.Add(kComplex, {scaled(s.Add(kReal, {log})), scaled(s.Add(kImag, {log}))})};
}

Values IsInfinite(Scope& s) {
  Instruction* x = s.operand(0);
  if (!IsFloat(x->type())) return {s.Fail("the operand must be a float")};
  // Not every narrow type has an infinity to compare with.
  if (IsNarrowFloat(x->type())) x = s.Convert(x, ElementType::kF32);
  return {s.Compare(Direction::kEq, s.Add(s.op().spec->opcode, {x}),
                    s.Filled(x, std::numeric_limits<double>::infinity()))};
}

Values Square(Scope& s) {
  Instruction* x = s.operand(0);
  if (!IsComplex(x->type())) return {s.Add(kMultiply, {x, x})};
  // (a - b)(a + b) neither cancels nor overflows where a^2 - b^2 would.
  Instruction* a = s.Add(kReal, {x});
  Instruction* b = s.Add(kImag, {x});
  Instruction* real = s.Add(kMultiply, {s.Add(kSubtract, {a, b}), s.Add(kAdd, {a, b})});
  Instruction* is_zero = s.Add(
      kAnd, {s.Add(kIsFinite, {a}), s.Compare(Direction::kEq, s.Add(kAbs, {a}), s.Add(kAbs, {b}))});
  Instruction* product = s.Add(kMultiply, {a, b});
  return {s.Add(kComplex, {s.Add(kSelect, {is_zero, s.Filled(a, 0), real}),
                           s.Add(kAdd, {product, product})})};
}

}  // namespace thunkrt::stablehlo
