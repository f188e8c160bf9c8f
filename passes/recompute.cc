#include "passes/recompute.h"

#include "absl/container/flat_hash_set.h"
#include "passes/patterns.h"

namespace thunkrt {
namespace {

// In ElementCost's units: about what writing an element and reading it back cost a GPU.
constexpr int kMaxRecomputedCost = 24;
constexpr int kMaxRecomputedWeight = 64;
constexpr int64_t kMinRecomputedElements = 1 << 14;

// How an array follows from stored arrays of its size, and from much smaller ones.
struct Recipe {
  std::vector<const Instruction*> steps;  // Those that are not free yet.
  int cost = 0;
  int weight = 0;
  int sources = 0;
  int64_t source_bytes = 0;
};

Recipe RecipeOf(const Instruction& array, const std::vector<int>& free_weights,
                const std::vector<bool>& stored) {
  Recipe recipe;
  absl::flat_hash_set<const Instruction*> seen;
  std::vector<const Instruction*> pending = {&array};
  while (!pending.empty() && recipe.weight <= kMaxRecomputedWeight) {
    const Instruction& next = *pending.back();
    pending.pop_back();
    if (!seen.insert(&next).second) continue;
    ++recipe.weight;
    if (next.shape.element_count() * 8 <= array.shape.element_count()) {
      recipe.weight += free_weights[next.id];
    } else if (stored[next.id] && &next != &array) {
      ++recipe.sources;
      recipe.source_bytes += next.shape.byte_size();
    } else if (free_weights[next.id] > 0 || IsElementwise(next.opcode)) {
      if (free_weights[next.id] == 0) recipe.steps.push_back(&next);
      recipe.cost += ElementCost(next);
      pending.insert(pending.end(), next.operands.begin(), next.operands.end());
    } else {
      return {.cost = kMaxRecomputedCost + 1};
    }
  }
  return recipe;
}

}  // namespace

std::vector<int> RecomputedWeights(const Computation& computation,
                                   const std::vector<int>& free_weights, std::vector<bool> stored,
                                   absl::FunctionRef<bool(const Instruction&)> may_go) {
  std::vector<int> weights(computation.size());
  for (const Instruction* array : computation.instructions()) {
    if (!stored[array->id] || !IsElementwise(array->opcode) ||
        array->shape.element_count() < kMinRecomputedElements || !may_go(*array)) {
      continue;
    }
    const Recipe recipe = RecipeOf(*array, free_weights, stored);
    if (recipe.cost > kMaxRecomputedCost || recipe.weight > kMaxRecomputedWeight ||
        recipe.sources > 1 || recipe.source_bytes > 2 * array->shape.byte_size()) {
      continue;
    }
    stored[array->id] = false;
    for (const Instruction* step : recipe.steps) {
      if (weights[step->id] == 0) weights[step->id] = RecipeOf(*step, free_weights, stored).weight;
    }
  }
  return weights;
}

}  // namespace thunkrt
