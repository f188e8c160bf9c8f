#include "runtime/host/algorithms/secular.h"

#include <cmath>

#include "base/arithmetic.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

using V = Vector<double>;
constexpr int kCount = kLanes<double>;
// A handful is usual. This many would do even if each just halved the interval.
constexpr int kMaxIterations = 300;

// The terms of the poles on one side of a point, and their derivative.
struct Side {
  V sum{};
  V slope{};
};

void Evaluate(const SecularEquation equation, V origin, V offset, Side& left, Side& right) {
  left = right = {};
  for (int64_t j = 0; j < equation.count; ++j) {
    const V distance = equation.Gap(equation.d[j], origin) - offset;
    const V ratio = equation.z[j] / distance;
    const auto is_left = distance < 0;
    left.sum = is_left ? left.sum + ratio * equation.z[j] : left.sum;
    left.slope = is_left ? left.slope + ratio * ratio : left.slope;
    right.sum = is_left ? right.sum : right.sum + ratio * equation.z[j];
    right.slope = is_left ? right.slope : right.slope + ratio * ratio;
  }
}

// A lane for each root. Each iteration lets one pole stand for each side, with the same value and
// slope, and solves that exactly. The last root has a pole without weight on its right.
void FindRoots(const SecularEquation& equation, int64_t first, double weight, double tolerance) {
  const int64_t last = equation.count - 1;
  V lower;
  V upper;
  for (int lane = 0; lane < kCount; ++lane) {
    lower[lane] = equation.d[std::min(first + lane, last)];
    upper[lane] = equation.d[std::min(first + lane + 1, last)];
  }
  const auto is_last = lower == upper;
  const V gap = is_last ? 2 * weight : equation.Gap(upper, lower);
  Side left;
  Side right;
  Evaluate(equation, lower, gap / 2, left, right);
  const auto from_upper = (1 + left.sum + right.sum < 0) & ~is_last;
  const V origin = from_upper ? upper : lower;
  const V other = from_upper ? -gap : gap;  // The farther pole, like all else from the origin.
  V offset = other / 2;
  V low = Min(offset, V{});
  V high = Max(offset, V{});
  auto done = V{} != V{};
  for (int iteration = 0; iteration < kMaxIterations; ++iteration) {
    const V value = 1 + left.sum + right.sum;
    done |= Abs(value) <= tolerance * (1 + right.sum - left.sum);
    low = value < 0 ? offset : low;
    high = value < 0 ? high : offset;
    const V near_slope = from_upper ? right.slope : left.slope;
    const V far_slope = from_upper ? left.slope : right.slope;
    const V to_other = other - offset;
    const V near = near_slope * offset * offset;
    const V far = far_slope * to_other * to_other;
    // With t the root's share of the way to the other pole, a t^2 - b t + near = 0.
    const V a = (value + near_slope * offset - far_slope * to_other) * other;
    const V b = a + near + far;
    const V root = Sqrt((a - near + far) * (a - near + far) + 4 * near * far);
    V next = other * (b > 0 ? 2 * near : b - root) / (b > 0 ? b + root : 2 * a);
    done |= Abs(next - offset) <= tolerance * Abs(offset);
    next = next > low && next < high ? next : (low + high) / 2;
    done |= high - low <= tolerance * Abs(offset);
    if (Bits(~done) == 0) break;
    offset = done ? offset : next;
    Evaluate(equation, origin, offset, left, right);
  }
  Store(equation.origins + first, origin);
  Store(equation.offsets + first, offset);
}

void MatchWeights(const SecularEquation equation, int64_t first) {
  const Partial<double> memory(std::min<int64_t>(equation.count - first, kCount));
  const V d = memory.Load(equation.d + first);
  V square = 1;
  for (int64_t i = 0; i < equation.count; ++i) {
    const V between_poles = equation.Gap(equation.d[i], d);
    square *= (equation.offsets[i] - equation.Gap(d, equation.origins[i])) /
              (between_poles == 0 ? 1 : between_poles);
  }
  const V size = Sqrt(Abs(square));
  memory.Store(equation.z + first, memory.Load(equation.z + first) < 0 ? -size : size);
}

}  // namespace

void SolveSecular(const SecularEquation& equation, double tolerance, ThreadPool& pool) {
  const int64_t vectors = CeilDiv(equation.count, kCount);
  const auto terms = static_cast<double>(vectors * equation.count);
  double weight = 0;
  for (int64_t j = 0; j < equation.count; ++j) weight += equation.z[j] * equation.z[j];
  Share(pool, vectors, 10 * terms, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) FindRoots(equation, i * kCount, weight, tolerance);
  });
  Share(pool, vectors, 2 * terms, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) MatchWeights(equation, i * kCount);
  });
}

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
