// Calls out of the program. A Python function that was lowered for XLA, as by jax.debug.print, is
// out of reach, so one that returns no data is replaced by printing its operands.
#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "passes/custom_calls/call.h"
#include "passes/custom_calls/custom_calls.h"

namespace thunkrt {
namespace custom_calls {
namespace {

// These take the address of the function before its arguments.
constexpr std::array<absl::string_view, 2> kOldTargets = {"xla_python_cpu_callback",
                                                          "xla_python_gpu_callback"};
constexpr std::array<absl::string_view, 4> kTargets = {
    "xla_ffi_python_cpu_callback", "xla_ffi_python_gpu_callback",
    "xla_ffi_partitioned_python_cpu_callback", "xla_ffi_partitioned_python_gpu_callback"};

absl::StatusOr<Arrays> Print(const Call& call) {
  Arrays shown = call.operands;
  if (!shown.empty() && std::ranges::count(kOldTargets, call.attr().target) > 0) {
    shown.erase(shown.begin());
  }
  call.tracer.Emit(Opcode::kCustomCall, Shape::Tuple({}), shown,
                   CustomCallAttr{.target = call.attr().target, .has_side_effect = true});
  Arrays empties;
  while (empties.size() < call.results().size()) {
    empties.push_back(call.Unspecified(empties.size()));
  }
  return empties;
}

}  // namespace

bool IsCallbackWithResults(const Instruction& call) {
  const std::string& target = call.attr<CustomCallAttr>().target;
  return std::ranges::count(kTargets, target) + std::ranges::count(kOldTargets, target) > 0 &&
         std::ranges::any_of(call.shape.elements, &Shape::element_count);
}

Instruction* KeepHostCall(Builder& builder, const Instruction& call, const Instructions& operands,
                          int64_t partitions) {
  Instruction* kept = builder.Clone(call, operands);
  std::get<CustomCallAttr>(kept->attributes).has_side_effect = true;
  const std::optional<int64_t> caller = CallingDevice(call);
  if (!caller || *caller >= partitions || partitions == 1) return kept;
  Dims group = Sequence(partitions);
  std::swap(group[0], group[*caller]);
  Instructions results = builder.Elements(kept);
  for (Instruction*& result : results) {
    if (result->shape.element_count() == 0) continue;
    result = builder.Add(Opcode::kCollectiveBroadcast, result->shape, {result},
                         CollectiveAttr{kCompilerChannel, false, {group}});
  }
  return builder.Tuple(std::move(results));
}

void AddCallbacks(TargetTable& table) {
  for (absl::string_view target : kOldTargets) table[target] = Print;
  for (absl::string_view target : kTargets) table[target] = Print;
}

}  // namespace custom_calls

std::optional<int64_t> CallingDevice(const Instruction& callback) {
  if (!callback.annotations) return std::nullopt;
  constexpr absl::string_view kMaximal = "maximal device=";
  absl::string_view sharding = callback.annotations->sharding;
  const size_t start = sharding.find(kMaximal);
  if (start == absl::string_view::npos) return std::nullopt;
  sharding.remove_prefix(start + kMaximal.size());
  uint32_t device = 0;
  if (!absl::SimpleAtoi(sharding.substr(0, sharding.find_first_of(" }")), &device)) {
    return std::nullopt;
  }
  return device;
}

}  // namespace thunkrt
