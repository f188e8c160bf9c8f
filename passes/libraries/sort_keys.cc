#include "passes/libraries/sort_keys.h"

#include <algorithm>
#include <cmath>

#include "passes/patterns.h"

namespace thunkrt {
namespace {

using enum Opcode;

bool HasOrderedBits(ElementType type) {
  if (IsFloat(type)) return FormatOf(type).has_infinity();
  return type == ElementType::kPred || (IsInteger(type) && BitWidth(type) >= 8);
}

bool IsPlainComparison(const Instruction& instruction, Direction direction) {
  return instruction.opcode == kCompare &&
         instruction.attr<CompareAttr>() == CompareAttr{direction, false};
}

bool IsConstant(const Instruction& instruction, bool (*has_value)(double)) {
  const Literal* literal = SplatValue(instruction);
  return literal != nullptr && has_value(literal->AsDouble());
}

// JAX compares select(x != x, NaN, select(x == 0, 0, x)). Gives x, or null for anything else.
const Instruction* BeforeMergingZerosAndNans(const Instruction& outer) {
  if (outer.opcode != kSelect || outer.operands[2]->opcode != kSelect || !IsFloat(outer.type())) {
    return nullptr;
  }
  const Instruction& inner = *outer.operands[2];
  const Instruction* x = inner.operands[2];
  const Instruction& is_nan = *outer.operands[0];
  const Instruction& is_zero = *inner.operands[0];
  const auto zero = [](double value) { return value == 0; };
  const auto positive_nan = [](double value) { return std::isnan(value) && !std::signbit(value); };
  const bool matches = IsPlainComparison(is_nan, Direction::kNe) && is_nan.operands[0] == x &&
                       is_nan.operands[1] == x && IsConstant(*outer.operands[1], positive_nan) &&
                       IsPlainComparison(is_zero, Direction::kEq) && is_zero.operands[0] == x &&
                       IsConstant(*is_zero.operands[1], zero) &&
                       IsConstant(*inner.operands[1], zero);
  return matches ? x : nullptr;
}

// A comparison of the two elements of one operand.
struct Comparison {
  SortKey key;
  Direction direction = Direction::kEq;
  bool merges = false;
};

std::optional<Comparison> ReadComparison(const Instruction& compare) {
  if (compare.opcode != kCompare || !HasOrderedBits(compare.operands[0]->type())) return {};
  const auto& [direction, total_order] = compare.attr<CompareAttr>();
  const Instruction* a = BeforeMergingZerosAndNans(*compare.operands[0]);
  const Instruction* b = BeforeMergingZerosAndNans(*compare.operands[1]);
  const bool merges = a != nullptr && b != nullptr && total_order;
  if (!merges) {
    a = compare.operands[0];
    b = compare.operands[1];
  }
  if (a->opcode != kParameter || b->opcode != kParameter || (a->index() ^ b->index()) != 1)
    return {};
  const bool descending = (direction == Direction::kGt) != (a->index() > b->index());
  return Comparison{{a->index() / 2, descending, total_order && !merges}, direction, merges};
}

// `comes_first` is a < b, or a < b || (a == b && the rest).
bool AppendKeys(const Instruction* comes_first, std::vector<SortKey>& keys) {
  while (true) {
    const bool is_last = comes_first->opcode != kOr;
    const std::optional<Comparison> order =
        ReadComparison(is_last ? *comes_first : *comes_first->operands[0]);
    if (!order || (order->direction != Direction::kLt && order->direction != Direction::kGt)) {
      return false;
    }
    keys.push_back(order->key);
    if (is_last) return true;
    const Instruction& otherwise = *comes_first->operands[1];
    if (otherwise.opcode != kAnd) return false;
    const std::optional<Comparison> tie = ReadComparison(*otherwise.operands[0]);
    if (!tie || tie->direction != Direction::kEq || tie->key.operand != order->key.operand ||
        tie->key.total_order != order->key.total_order || tie->merges != order->merges) {
      return false;
    }
    comes_first = otherwise.operands[1];
  }
}

}  // namespace

std::vector<SortKey> SortKeys(const Instruction& sort) {
  std::vector<SortKey> keys;
  if (sort.opcode == kSort) {
    if (!AppendKeys(sort.callees[0]->root(), keys)) keys.clear();
  } else if (HasOrderedBits(sort.operands[0]->type())) {
    keys.push_back({0, sort.attr<TopKAttr>().largest, true});
  }
  return keys;
}

}  // namespace thunkrt
