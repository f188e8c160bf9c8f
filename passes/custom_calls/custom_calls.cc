#include "passes/custom_calls/custom_calls.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "passes/custom_calls/call.h"

namespace thunkrt {
namespace custom_calls {
namespace {

constexpr size_t kMaxPlacesListed = 8;  // For each target.

bool IsCustomCall(const Instruction* instruction) {
  return instruction->opcode == Opcode::kCustomCall;
}

TargetTable AllTargets() {
  TargetTable table;
  for (const auto add : {AddAnnotations, AddCallbacks, AddCublas, AddCudnn, AddElementwise,
                         AddSolvers, AddSorting}) {
    add(table);
  }
  return table;
}

// Empty if the call is refused.
Lowering FindLowering(const Instruction& call) {
  static const TargetTable& table = *new TargetTable(AllTargets());
  const std::string& target = call.attr<CustomCallAttr>().target;

  const auto found = table.find(target);
  return found == table.end() || IsCallbackWithResults(call) ? nullptr : found->second;
}

std::vector<Computation*> ComputationsWithCalls(const Module& module) {
  std::vector<Computation*> computations = ReachableComputations(module.entry);
  std::erase_if(computations, [](const Computation* computation) {
    return std::ranges::none_of(computation->instructions(), IsCustomCall);
  });
  return computations;
}

std::string DescribePlace(const Source& source, const Instruction& call) {
  return absl::StrCat("'", call.name, "' (", source.Where(call), ")");
}

bool IsHostCall(const Instruction& call, const HostFunctions& functions) {
  return functions.contains(call.attr<CustomCallAttr>().target);
}

absl::Status CheckAllKnown(const Module& module, const HostFunctions& functions) {
  const std::vector<Computation*> with_thunks = ThunkComputations(module);
  // Inlining repeats instructions, so places are sets.
  std::map<std::string, std::set<std::pair<int, std::string>>> refused;
  for (const Computation* computation : ComputationsWithCalls(module)) {
    for (const Instruction* call : computation->instructions()) {
      if (!IsCustomCall(call)) continue;
      if (IsHostCall(*call, functions)) {
        if (std::ranges::count(with_thunks, computation) > 0) continue;
        return module.source->Error(*call, "a reducer or comparator cannot call the host");
      }
      if (FindLowering(*call)) continue;
      refused[absl::StrCat(
                  absl::CHexEscape(call->attr<CustomCallAttr>().target),
                  IsCallbackWithResults(*call) ? ", which needs Python for its results," : "")]
          .emplace(call->location.line, DescribePlace(*module.source, *call));
    }
  }
  if (refused.empty()) return absl::OkStatus();
  std::string message = absl::StrCat(module.source->name, ": unsupported custom calls:");
  for (const auto& [target, places] : refused) {
    std::vector<std::string> listed;
    for (const auto& [line, place] : places) listed.push_back(place);
    if (listed.size() > kMaxPlacesListed) {
      listed.resize(kMaxPlacesListed);
      listed.push_back(absl::StrCat("and ", places.size() - kMaxPlacesListed, " more"));
    }
    absl::StrAppend(&message, "\n  ", target, " in ", absl::StrJoin(listed, ", "));
  }
  return Unimplemented(message);
}

bool IsWorkspace(const Shape& shape) {
  return shape.rank() == 1 && (shape.type == ElementType::kU8 || shape.type == ElementType::kS8);
}

absl::StatusOr<Instruction*> LowerCall(Module& module, Builder& builder,
                                       const Instruction& instruction, const Instructions& operands,
                                       bool keeps_solvers) {
  expr::Tracer tracer(module, builder);
  const Call call{instruction, tracer, tracer.Wrap(operands), keeps_solvers};
  ASSIGN_OR_RETURN(Arrays results, FindLowering(instruction)(call));
  if (results.size() + 1 == call.results().size() && IsWorkspace(call.results().back())) {
    results.push_back(call.Unspecified(results.size()));
  }
  Instruction* tuple = builder.Tuple(tracer.Use(results));
  if (tuple->shape == instruction.shape) return tuple;
  return InvalidArgument("its results are written as ", instruction.shape.ToString(),
                         ", but it gives ", tuple->shape.ToString());
}

}  // namespace
}  // namespace custom_calls

absl::Status LowerCustomCalls(Module& module, const HostFunctions& functions, int64_t partitions,
                              bool keeps_solvers) {
  if (!custom_calls::CheckAllKnown(module, {}).ok()) {
    RemoveDeadCode(module);
    RETURN_IF_ERROR(custom_calls::CheckAllKnown(module, functions));
  }
  absl::Status status;
  bool has_thunks = false;
  const auto lower = [&](Builder& builder, const Instruction& instruction,
                         const Instructions& operands) -> Instruction* {
    if (!custom_calls::IsCustomCall(&instruction) || !status.ok()) return nullptr;
    if (custom_calls::IsHostCall(instruction, functions)) {
      return custom_calls::KeepHostCall(builder, instruction, operands, partitions);
    }
    const auto lowered = custom_calls::LowerCall(module, builder, instruction, operands,
                                                 keeps_solvers && has_thunks);
    if (lowered.ok()) return *lowered;
    status = module.source->Error(
        instruction,
        absl::StrCat(instruction.attr<CustomCallAttr>().target, ": ", lowered.status().message()));
    return nullptr;
  };
  const std::vector<Computation*> with_thunks = ThunkComputations(module);
  for (Computation* computation : custom_calls::ComputationsWithCalls(module)) {
    has_thunks = std::ranges::count(with_thunks, computation) > 0;
    Rewrite(*computation, lower);
  }
  return status;
}

}  // namespace thunkrt
