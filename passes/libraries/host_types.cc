#include "passes/libraries/host_types.h"

#include <algorithm>

namespace thunkrt {
namespace {

using enum ElementType;

bool IsSummedInF32(ElementType type) { return type == kF32 || type == kBF16 || type == kF16; }

ElementType SumType(ElementType result) {
  if (IsFloat(result)) return result == kF64 ? kF64 : kF32;
  return ByteWidth(result) < 4 ? kS32 : result;
}

// Whether the library widens `type` to `sum` by itself.
bool Widens(ElementType type, ElementType sum) {
  return sum == kF32 ? IsSummedInF32(type) : sum == kS32 && type == kS8;
}

}  // namespace

bool HostLibraryHasTypes(const Instruction& product) {
  const auto is_integer = [](const Instruction* x) {
    return IsInteger(x->type()) && BitWidth(x->type()) >= 8;
  };
  return IsFloat(product.type()) ||
         (is_integer(&product) && std::ranges::all_of(product.operands, is_integer));
}

ElementType HostResultType(const Instruction& product) {
  return IsSummedInF32(product.type()) ? product.type() : SumType(product.type());
}

Instructions HostOperands(Builder& builder, const Instruction& product, Instructions operands,
                          bool alike) {
  const ElementType sum = SumType(product.type());
  Instructions narrow = operands;
  for (Instruction*& operand : narrow) {
    if (operand->opcode == Opcode::kConvert && operand->type() == sum &&
        Widens(operand->operands[0]->type(), sum)) {
      operand = operand->operands[0];
    }
  }
  const bool may_differ = !alike && sum == kF32;
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool fits = may_differ || narrow[0]->type() == narrow[1]->type();
    operands[i] =
        fits && Widens(narrow[i]->type(), sum) ? narrow[i] : builder.Convert(operands[i], sum);
  }
  return operands;
}

}  // namespace thunkrt
