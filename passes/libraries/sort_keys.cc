#include "passes/libraries/sort_keys.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "passes/expansions/scalar_bodies.h"
#include "passes/patterns.h"

namespace thunkrt {
namespace {

using enum Opcode;

// So that expr::Map writes a key as whole-array operations, and not as a loop.
constexpr int kMaxComputingComparatorSize = 256;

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

Instruction* MergeZerosAndNans(Builder& builder, Instruction* x) {
  Instruction* zero = builder.Constant(Literal::FromDouble(x->type(), 0));
  Instruction* nan =
      builder.Constant(Literal::FromDouble(x->type(), std::numeric_limits<double>::quiet_NaN()));
  return builder.Elementwise(
      kSelect, {builder.Compare(Direction::kNe, x, x), nan,
                builder.Elementwise(kSelect, {builder.Compare(Direction::kEq, x, zero), zero, x})});
}

// Whether `a` is a function of the first element alone, and `b` the same function of the first
// (side 0) or of the second (side 1).
bool IsSameFunction(const Instruction* a, const Instruction* b, int side) {
  using Pair = std::pair<const Instruction*, const Instruction*>;
  absl::flat_hash_set<Pair> seen;
  for (std::vector<Pair> pending = {{a, b}}; !pending.empty();) {
    const auto [x, y] = pending.back();
    pending.pop_back();
    if (!seen.emplace(x, y).second) continue;
    if (x->opcode != y->opcode || x->shape != y->shape || !x->callees.empty() ||
        x->operands.size() != y->operands.size() ||
        (x->opcode == kParameter ? x->index() % 2 != 0 || y->index() != x->index() + side
                                 : x->attributes != y->attributes)) {
      return false;
    }
    for (size_t i = 0; i < x->operands.size(); ++i) {
      pending.emplace_back(x->operands[i], y->operands[i]);
    }
  }
  return true;
}

// Of one function of the two elements.
struct Comparison {
  const Instruction* value = nullptr;  // For the first element.
  Direction direction = Direction::kEq;
  bool descending = false;
  bool total_order = false;
  bool merges = false;  // It is in JAX's form.

  bool is_of_operand() const {
    return value->opcode == kParameter && HasOrderedBits(value->type());
  }
};

std::optional<Comparison> ReadComparison(const Instruction& compare) {
  if (compare.opcode != kCompare || compare.shape.rank() > 0) return {};
  const auto& [direction, total_order] = compare.attr<CompareAttr>();
  const Instruction* a = BeforeMergingZerosAndNans(*compare.operands[0]);
  const Instruction* b = BeforeMergingZerosAndNans(*compare.operands[1]);
  const bool merges = a != nullptr && b != nullptr && total_order;
  if (!merges) {
    a = compare.operands[0];
    b = compare.operands[1];
  }
  const bool swapped = !IsSameFunction(a, b, 1);
  if (IsComplex(a->type()) || (swapped && !IsSameFunction(b, a, 1))) return {};
  return Comparison{swapped ? b : a, direction, (direction == Direction::kGt) != swapped,
                    total_order && !merges, merges};
}

// A comparator of keys is a < b, or a < b || (a == b && another such). Empty for any other.
std::vector<Comparison> ReadComparator(const Computation& comparator) {
  std::vector<Comparison> keys;
  for (const Instruction* rest = comparator.root();;) {
    const bool is_last = rest->opcode != kOr;
    const std::optional<Comparison> order = ReadComparison(is_last ? *rest : *rest->operands[0]);
    if (!order || (order->direction != Direction::kLt && order->direction != Direction::kGt)) {
      return {};
    }
    keys.push_back(*order);
    if (is_last) return keys;
    const Instruction& otherwise = *rest->operands[1];
    if (otherwise.opcode != kAnd) return {};
    const std::optional<Comparison> tie = ReadComparison(*otherwise.operands[0]);
    if (!tie || tie->direction != Direction::kEq || tie->total_order != order->total_order ||
        tie->merges != order->merges || !IsSameFunction(order->value, tie->value, 0)) {
      return {};
    }
    rest = otherwise.operands[1];
  }
}

// For keys that are the first operands.
Computation* BuildComparator(Module& module, const Instructions& operands,
                             const std::vector<Comparison>& keys) {
  std::vector<ElementType> types;
  for (const Instruction* operand : operands) types.insert(types.end(), 2, operand->type());
  return BuildScalarComputation(module, "by_keys", types, [&](Builder& b, const Instructions& x) {
    Instruction* rest = nullptr;
    for (int64_t i = std::ssize(keys) - 1; i >= 0; --i) {
      const bool is_float = IsFloat(types[2 * i]);
      const bool merges = is_float && !keys[i].total_order;
      Instruction* first = merges ? MergeZerosAndNans(b, x[2 * i]) : x[2 * i];
      Instruction* second = merges ? MergeZerosAndNans(b, x[2 * i + 1]) : x[2 * i + 1];
      Instruction* before =
          b.Compare(keys[i].descending ? Direction::kGt : Direction::kLt, first, second, is_float);
      if (rest != nullptr) {
        Instruction* tie = b.Compare(Direction::kEq, first, second, is_float);
        before = b.Elementwise(kOr, {before, b.Elementwise(kAnd, {tie, rest})});
      }
      rest = before;
    }
    return rest;
  });
}

// With a parameter for each operand of the sort, and a result whose bits are ordered.
Computation* BuildKeyFunction(Module& module, const Computation& comparator,
                              const Instruction& key) {
  std::vector<ElementType> types;
  for (size_t i = 0; i < comparator.parameters().size(); i += 2) {
    types.push_back(comparator.parameters()[i]->type());
  }
  return BuildScalarComputation(module, "key", types, [&](Builder& b, const Instructions& x) {
    Instructions copies;
    for (const Instruction* each : absl::MakeSpan(comparator.instructions()).first(key.id + 1)) {
      Instructions inputs;
      for (const Instruction* operand : each->operands) inputs.push_back(copies[operand->id]);
      copies.push_back(each->opcode == kParameter ? x[each->index() / 2] : b.Clone(*each, inputs));
    }
    const ElementType wider = IsFloat(key.type()) ? ElementType::kF32 : ElementType::kS8;
    return HasOrderedBits(key.type()) ? copies.back() : b.Convert(copies.back(), wider);
  });
}

}  // namespace

std::vector<SortKey> SortKeys(const Instruction& sort) {
  if (sort.opcode == kTopK) {
    if (!HasOrderedBits(sort.operands[0]->type())) return {};
    return {{0, sort.attr<TopKAttr>().largest, true}};
  }
  std::vector<SortKey> keys;
  for (const Comparison& key : ReadComparator(*sort.callees[0])) {
    if (!key.is_of_operand()) return {};
    keys.push_back({key.value->index() / 2, key.descending, key.total_order});
  }
  return keys;
}

Instruction* ComputeKeysAhead(Module& module, Builder& builder, const Instruction& sort,
                              const Instructions& operands) {
  const Computation& comparator = *sort.callees[0];
  const std::vector<Comparison> keys = ReadComparator(comparator);
  const auto is_scalar_step = [](const Instruction* each) {
    return each->shape.is_array() && each->shape.rank() == 0 &&
           (IsElementwise(each->opcode) || each->opcode == kParameter ||
            each->opcode == kConstant || each->opcode == kBitcastConvert);
  };
  if (std::ranges::all_of(keys, &Comparison::is_of_operand) ||
      comparator.size() > kMaxComputingComparatorSize ||
      !std::ranges::all_of(comparator.instructions(), is_scalar_step)) {
    return nullptr;
  }
  expr::Tracer tracer(module, builder);
  Instructions all;
  all.reserve(keys.size() + operands.size());
  for (const Comparison& key : keys) {
    all.push_back(tracer.Use(
        expr::Map(BuildKeyFunction(module, comparator, *key.value), tracer.Wrap(operands))));
  }
  all.insert(all.end(), operands.begin(), operands.end());
  std::vector<Shape> shapes(all.size());
  std::ranges::transform(all, shapes.begin(), &Instruction::shape);
  Instructions sorted =
      builder.Elements(builder.Add(kSort, Shape::Tuple(std::move(shapes)), all, sort.attributes,
                                   {BuildComparator(module, all, keys)}));
  sorted.erase(sorted.begin(), sorted.begin() + std::ssize(keys));
  return sort.shape.is_tuple() ? builder.Tuple(std::move(sorted)) : sorted[0];
}

}  // namespace thunkrt
