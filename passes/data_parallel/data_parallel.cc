#include "passes/data_parallel/data_parallel.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "passes/data_parallel/averaging.h"
#include "passes/uniformity.h"

namespace thunkrt {
namespace {

using enum Opcode;
using Merge = StepRoles::Merge;

// JAX's op_name is a path of scopes that ends in the primitive: "jit(step)/gradients/mul".
bool IsInScope(const Instruction& instruction, absl::string_view scope) {
  return instruction.annotations && instruction.opcode != kParameter &&
         absl::StrContains("/" + instruction.annotations->op_name, absl::StrCat("/", scope, "/"));
}

// The entry first, then what it runs as whole-array code, but not from inside `scope`.
std::vector<Computation*> CodeOutside(const Module& module, absl::string_view scope) {
  std::vector<Computation*> found = {module.entry};
  absl::flat_hash_set<Computation*> seen;
  for (size_t i = 0; i < found.size(); ++i) {
    for (const Instruction* instruction : found[i]->instructions()) {
      const bool calls = IsControlFlow(*instruction) || instruction->opcode == kCall;
      if (!calls || IsInScope(*instruction, scope)) continue;
      for (Computation* callee : instruction->callees) {
        if (seen.insert(callee).second) found.push_back(callee);
      }
    }
  }
  return found;
}

bool HasFloats(const Instruction& value) {
  return std::ranges::any_of(value.shape.Leaves(), CanAverage);
}

// Averages the floating-point values that leave the scope. Says whether there were any.
bool AverageScope(Module& module, absl::string_view scope, int64_t replicas) {
  const auto is_outside = [&](const Instruction& user) { return !IsInScope(user, scope); };
  bool found = false;
  for (Computation* computation : CodeOutside(module, scope)) {
    const std::vector<Instructions> users = computation->Users();
    Instructions leaving;
    for (Instruction* value : computation->instructions()) {
      if (is_outside(*value) || value->opcode == kConstant || !HasFloats(*value)) continue;
      if (value == computation->root() ||
          std::ranges::any_of(users[value->id], [&](auto* user) { return is_outside(*user); })) {
        leaving.push_back(value);
      }
    }
    if (leaving.empty()) continue;
    AverageAheadOfUsers(module, *computation, leaving, replicas, is_outside);
    found = true;
  }
  return found;
}

absl::Status AverageNamed(Module& module, const std::string& name, int64_t replicas) {
  if (AverageScope(module, name, replicas)) return absl::OkStatus();
  std::vector<std::pair<Computation*, Instruction*>> found;
  for (Computation* computation : CodeOutside(module, name)) {
    for (Instruction* instruction : computation->instructions()) {
      if (absl::StripPrefix(instruction->name, "%") != absl::StripPrefix(name, "%")) continue;
      found.emplace_back(computation, instruction);
    }
    if (computation == module.entry && !found.empty()) break;
  }
  if (found.empty()) {
    return InvalidArgument(module.source->name, ": no instruction is named '", name,
                           "', and no floating-point value leaves a scope of that name. JAX's text "
                           "has scopes only with debug_info=True");
  }
  const auto [computation, gradient] = found[0];
  if (found.size() > 1) {
    return module.source->Error(*found[1].second,
                                absl::StrCat("the gradient '", name, "' is ambiguous: also at ",
                                             module.source->Where(gradient->location)));
  }
  if (!HasFloats(*gradient)) {
    return module.source->Error(*gradient, "a gradient must be of a floating-point type");
  }
  AverageAheadOfUsers(module, *computation, {gradient}, replicas, [](auto&) { return true; });
  return absl::OkStatus();
}

// The arrays of all replicas, one after the other.
void DealOut(Signature::Array& array, int64_t replicas) {
  Dims tiles(array.global.rank(), 1);
  tiles[0] = replicas;
  array.global.dims[0] *= replicas;
  std::vector<Sharding::Holding> holdings(replicas);
  for (int64_t i = 0; i < replicas; ++i) holdings[i].tile = i;
  array.sharding = Sharding::FromHoldings(tiles, 1, 1, holdings).value_or(Sharding{});
}

absl::Status CheckCanAverage(const Signature& signature, size_t result) {
  const Shape& shape = signature.results[result].global;
  if (CanAverage(shape)) return absl::OkStatus();
  return InvalidArgument("result ", result, " is ", shape.ToString(), ", which has no mean");
}

absl::Status AverageGradientResults(Module& module, const StepRoles& roles, int64_t replicas,
                                    const Signature& signature) {
  Instructions gradients;
  for (size_t i = 0; i < roles.results.size(); ++i) {
    if (!roles.results[i].is_gradient) continue;
    RETURN_IF_ERROR(CheckCanAverage(signature, i));
    gradients.push_back(module.entry->root()->operands[i]);
  }
  AverageAheadOfUsers(module, *module.entry, gradients, replicas, [](auto&) { return true; });
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<std::vector<Shape>>> SharesOfInputs(
    const Signature& signature, const StepRoles& roles, std::vector<Shape> inputs,
    const std::vector<std::string>& names, int64_t replicas) {
  const Dims positions =
      names.empty() ? Sequence(std::ssize(signature.parameters)) : signature.FindParameters(names);
  bool changed = false;
  for (int64_t i = 0; i < std::ssize(positions) && replicas > 1; ++i) {
    if (!roles.parameters[i].is_batch || positions[i] < 0 || positions[i] >= std::ssize(inputs)) {
      continue;
    }
    Dims& dims = inputs[positions[i]].dims;
    if (dims != signature.parameters[i].global.dims || dims[0] == 0) continue;
    if (dims[0] % replicas != 0) {
      return InvalidArgument("the ", dims[0], " rows of ", signature.SpellParameter(i),
                             " cannot be dealt evenly to ", replicas, " replicas");
    }
    dims[0] /= replicas;
    changed = true;
  }
  return changed ? std::optional(std::move(inputs)) : std::nullopt;
}

absl::Status AverageNamedGradients(Module& module, const StepRoles& roles, int64_t replicas) {
  for (const Computation* computation : ReachableComputations(module.entry)) {
    for (const Instruction* instruction : computation->instructions()) {
      if (!Communicates(instruction->opcode)) continue;
      return module.source->Error(
          *instruction,
          "only a step for one device can be made data-parallel, not one that "
          "communicates already");
    }
  }
  for (const std::string& name : roles.gradient_names) {
    RETURN_IF_ERROR(AverageNamed(module, name, replicas));
  }
  return absl::OkStatus();
}

absl::Status MergeResults(Module& module, const StepRoles& roles, int64_t replicas,
                          Signature& signature) {
  RETURN_IF_ERROR(AverageGradientResults(module, roles, replicas, signature));
  signature.scope = ShapeScope::kGlobal;
  std::vector<bool> is_equal;
  for (size_t i = 0; i < roles.parameters.size(); ++i) {
    Signature::Array& parameter = signature.parameters[i];
    parameter.fed_by = roles.parameters[i].fed_by;
    if (roles.parameters[i].is_batch) DealOut(parameter, replicas);
    is_equal.push_back(!roles.parameters[i].is_batch);
  }

  ASSIGN_OR_RETURN(const Topology topology, Topology::Blocks(replicas, 1, 1));
  const Uniformity uniformity(module, topology, is_equal);
  Instructions results = module.entry->root()->operands;
  for (int64_t i = 0; i < std::ssize(roles.parameters); ++i) {
    const std::optional<int64_t> result = roles.parameters[i].fed_by;
    if (!result) continue;
    const Merge merge = roles.results[*result].merge;
    if (merge == Merge::kConcatenate) {
      return InvalidArgument("result ", *result, " is state, so it cannot be concatenated");
    }
    if (merge == Merge::kAverage || uniformity.IsUniform(*results[*result])) continue;
    return module.source->Error(
        *results[*result],
        absl::StrCat("result ", *result, " becomes ", signature.SpellParameter(i),
                     ", but would differ among replicas. Name the gradient that it is made from, "
                     "or have it averaged"));
  }

  Builder builder(module.entry);
  for (size_t i = 0; i < results.size(); ++i) {
    Instruction*& result = results[i];
    Merge merge = roles.results[i].merge;
    if (merge == Merge::kDefault && !uniformity.IsUniform(*result)) {
      const bool is_loss = result->shape.rank() == 0 && CanAverage(result->shape);
      merge = is_loss ? Merge::kAverage : Merge::kConcatenate;
    }
    builder.set_origin(result);
    if (merge == Merge::kAverage) {
      RETURN_IF_ERROR(CheckCanAverage(signature, i));
      if (!uniformity.IsUniform(*result)) result = AddMean(module, builder, result, replicas);
    } else if (merge == Merge::kConcatenate) {
      if (result->shape.rank() == 0) result = builder.Reshape(result, {1});
      signature.results[i].global = result->shape;
      DealOut(signature.results[i], replicas);
    }
  }
  module.entry->set_root(builder.Tuple(std::move(results)));
  RemoveDeadCode(module);
  return absl::OkStatus();
}

}  // namespace thunkrt
