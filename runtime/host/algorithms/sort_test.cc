#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "runtime/host/algorithms/test_builds.h"

namespace thunkrt {
namespace {

using enum ElementType;
using Bytes = std::vector<uint8_t>;

uint64_t BitsAt(const Bytes& array, ElementType type, int64_t i) {
  uint64_t bits = 0;
  std::memcpy(&bits, &array[i * ByteWidth(type)], ByteWidth(type));
  return bits;
}

// Any bits, or with many ties and special values, or differing only in their lowest bits.
Bytes RandomArray(ElementType type, int64_t count, std::mt19937_64& random) {
  const int width = ByteWidth(type);
  const uint64_t style = random() % 3;
  const uint64_t base = random();
  Bytes array(count * width);
  for (int64_t i = 0; i < count; ++i) {
    uint64_t bits = style == 0 ? random() : style == 1 ? random() % 5 - 2 : base ^ random() % 1000;
    if (IsFloat(type) && style == 1) {
      constexpr std::array<double, 8> kValues = {0.0, -0.0, 1, -1, INFINITY, -INFINITY, NAN, -NAN};
      bits = EncodeFloat(type, kValues[random() % 8]);
    }
    if (type == kPred) bits &= 1;
    std::memcpy(&array[i * width], &bits, width);
  }
  return array;
}

bool IsLess(ElementType type, bool total_order, uint64_t a, uint64_t b) {
  const int shift = 64 - 8 * ByteWidth(type);
  const auto x = static_cast<int64_t>(a << shift);
  const auto y = static_cast<int64_t>(b << shift);
  if (!IsFloat(type)) return IsSigned(type) ? x < y : a < b;
  if (total_order) return x < 0 && y < 0 ? y < x : x < y;
  const double u = DecodeFloat(type, a);
  const double v = DecodeFloat(type, b);
  return u < v || (std::isnan(v) && !std::isnan(u));
}

// The positions that one line keeps. `first` is the place of its first element.
std::vector<int32_t> Reference(const SortOp& op, const std::vector<Bytes>& operands,
                               int64_t first) {
  std::vector<int32_t> order(op.length);
  std::iota(order.begin(), order.end(), 0);  // NOLINT(modernize-use-ranges)
  std::ranges::partial_sort(order, order.begin() + op.kept, [&](int32_t i, int32_t j) {
    for (const SortOp::Key& key : op.keys) {
      const ElementType type = op.types[key.operand];
      const uint64_t a = BitsAt(operands[key.operand], type, first + i * op.inner);
      const uint64_t b = BitsAt(operands[key.operand], type, first + j * op.inner);
      if (IsLess(type, key.total_order, a, b)) return !key.descending;
      if (IsLess(type, key.total_order, b, a)) return key.descending;
    }
    return i < j;
  });
  return order;
}

SortOp RandomSort(std::mt19937_64& random, bool is_long) {
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  constexpr std::array kTypes = {kF32, kF32, kF64, kBF16, kF16, kS32, kS64, kU8, kS16, kU64, kPred};
  SortOp op{.length = is_long ? 20'000 + below(20'000) : 1 + below(int64_t{4} << below(11))};
  op.outer = 1 + below(std::min<int64_t>(300, 1 + 2000 / op.length));
  op.inner = below(4) == 0 ? 2 + below(3) : 1;
  op.kept = below(3) == 0 ? 1 + below(1 + op.length / (2 + below(40))) : op.length;
  const int64_t keys = below(3) == 0 ? 2 + below(2) : 1;
  for (int32_t i = 0, operands = static_cast<int32_t>(keys + below(2)); i < operands; ++i) {
    op.types.push_back(kTypes[below(std::ssize(kTypes))]);
    if (i < keys) op.keys.push_back({i, below(2) == 0, below(2) == 0});
    if (below(4) > 0) op.sources.emplace_back(i);
  }
  if (op.sources.empty() || below(3) == 0) op.sources.emplace_back();
  return op;
}

TEST(Sort, AgreesWithAComparator) {
  for (int seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const SortOp op = RandomSort(random, seed % 50 == 0);
    const int64_t lines = op.outer * op.inner;
    std::vector<Bytes> operands;
    operands.reserve(op.types.size());
    for (const ElementType type : op.types) {
      operands.push_back(RandomArray(type, lines * op.length, random));
    }
    const auto type_of = [&](size_t r) { return op.sources[r] ? op.types[*op.sources[r]] : kS32; };
    std::vector<Bytes> expected(op.sources.size());
    for (size_t r = 0; r < expected.size(); ++r) {
      expected[r].resize(lines * op.kept * ByteWidth(type_of(r)));
    }
    for (int64_t line = 0; line < lines; ++line) {
      const auto start = [&](int64_t length) {
        return line / op.inner * length * op.inner + line % op.inner;
      };
      const std::vector<int32_t> order = Reference(op, operands, start(op.length));
      for (size_t r = 0; r < expected.size(); ++r) {
        const int width = ByteWidth(type_of(r));
        for (int64_t i = 0; i < op.kept; ++i) {
          const uint64_t bits = op.sources[r] ? BitsAt(operands[*op.sources[r]], type_of(r),
                                                       start(op.length) + order[i] * op.inner)
                                              : order[i];
          std::memcpy(&expected[r][(start(op.kept) + i * op.inner) * width], &bits, width);
        }
      }
    }
    std::vector<Bytes> results = expected;
    RunOnEachBuild(op, {operands.begin(), operands.end()}, {results.begin(), results.end()},
                   [&] { EXPECT_TRUE(results == expected); });
  }
}

}  // namespace
}  // namespace thunkrt
