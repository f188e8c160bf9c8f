#include "compiler/lower.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "compiler/chains/chains.h"
#include "passes/builder.h"
#include "passes/custom_calls/custom_calls.h"
#include "passes/library_calls.h"

namespace thunkrt {
namespace {

std::vector<Operation> LowerKernels(const Lowering& lowering, const Computation& fusion,
                                    const Step& step) {
  const int64_t replicas = step.once ? 1 : lowering.topology.mean_slice_size();
  std::vector<Operation> operations;
  for (KernelId kernel : lowering.kernels.Add(fusion, replicas)) {
    KernelOp op{kernel, lowering.slices(step.operands), lowering.slices(step.results)};
    op.tiles = lowering.kernels.tiling(kernel).tiles();
    op.nanoseconds = lowering.kernels.tiling(kernel).nanoseconds;
    operations.emplace_back(std::move(op));
  }
  return operations;
}

std::vector<Operation> LowerCopy(const Lowering& lowering, const Step& step) {
  const CopyOp copy{lowering.slice(step.operands[0]), lowering.slice(step.results[0])};
  if (lowering.platform == Platform::kHost) return {copy};
  // As a kernel, one launch copies for all replicas.
  const int64_t word = std::gcd(copy.source.size, 8);
  Computation* identity = lowering.module.AddComputation("copy");
  identity->set_root(Builder(identity).Parameter(
      Shape::Array(UnsignedType(static_cast<int>(word)), {copy.source.size / word})));
  return LowerKernels(lowering, *identity, step);
}

absl::StatusOr<ThunkSpecs> LowerSteps(const Lowering& lowering, const std::vector<Step>& steps);

absl::StatusOr<ThunkSpec> LowerControlFlow(const Lowering& lowering, const Step& step) {
  const Instruction& instruction = *step.instruction;
  std::vector<ThunkSpecs> bodies;
  for (const std::vector<Step>& body : step.bodies) {
    ASSIGN_OR_RETURN(bodies.emplace_back(), LowerSteps(lowering, body));
  }
  const BufferSlice& predicate = lowering.slice(step.operands[0]);
  if (instruction.opcode == Opcode::kWhile) {
    return ThunkSpec{WhileSpec{std::move(bodies[0]), predicate, std::move(bodies[1]),
                               lowering.uniformity.IsUniform(*instruction.callees[0]->root()),
                               lowering.slices(step.state), lowering.slices(step.results)}};
  }
  const Instruction& selector = *instruction.operands[0];
  return ThunkSpec{ConditionalSpec{predicate, selector.type(), std::move(bodies),
                                   lowering.uniformity.IsUniform(selector)}};
}

absl::StatusOr<ThunkSpec> LowerCustomCall(const Lowering& lowering, const Step& step) {
  const Instruction& call = *step.instruction;
  const Source& source = *lowering.module.source;
  const std::optional<int64_t> only_device = CallingDevice(call);
  if (only_device >= lowering.topology.size()) {
    return source.Error(call, absl::StrCat("there is no replica ", *only_device));
  }
  std::vector<ShapedBuffer> operands;
  operands.reserve(step.operands.size());
  for (size_t i = 0; i < step.operands.size(); ++i) {
    operands.push_back({call.operand_shape(i), lowering.slice(step.operands[i])});
  }
  const auto& attr = call.attr<CustomCallAttr>();
  if (!lowering.host_functions.contains(attr.target)) {
    const absl::string_view user_source = call.user_source();
    return ThunkSpec{
        PrintSpec{user_source.empty() ? source.Where(call.location) : std::string(user_source),
                  std::move(operands), only_device}};
  }
  HostCallSpec spec{attr.target, attr.backend_config, std::move(operands), {}, only_device};
  for (size_t i = 0; i < step.results.size(); ++i) {
    spec.results.push_back({call.shape.elements[i], lowering.slice(step.results[i])});
  }
  return ThunkSpec{std::move(spec)};
}

std::vector<Operation> LowerCompute(const Lowering& lowering, const Step& step) {
  if (step.is_copy) return LowerCopy(lowering, step);
  if (IsChain(*step.instruction)) return {LowerChain(lowering, step)};
  if (IsLibraryCall(*step.instruction)) return {LowerLibraryCall(lowering, step)};
  return LowerKernels(lowering, *step.instruction->callees[0], step);
}

// For a step that does not compute.
absl::StatusOr<ThunkSpec> LowerStep(const Lowering& lowering, const Step& step) {
  const Instruction& instruction = *step.instruction;
  if (IsControlFlow(instruction)) return LowerControlFlow(lowering, step);
  if (Communicates(instruction.opcode)) return LowerCommunication(lowering, step);
  return LowerCustomCall(lowering, step);
}

absl::StatusOr<ThunkSpecs> LowerSteps(const Lowering& lowering, const std::vector<Step>& steps) {
  ThunkSpecs thunks;
  for (const Step& step : steps) {
    const auto append = [&](ThunkSpec thunk) {
      thunk.name = step.instruction->name;
      thunk.where = lowering.module.source->Where(*step.instruction);
      if (step.instruction->annotations) thunk.op_name = step.instruction->annotations->op_name;
      thunks.push_back(std::move(thunk));
    };
    if (step.is_copy || step.instruction->opcode == Opcode::kFusion) {
      const size_t buffers = step.operands.size() + step.results.size();
      if (constexpr size_t kMost = kCudaMaxParameters - kCudaArrayFixedParameters;
          lowering.platform == Platform::kCuda && buffers > kMost) {
        return lowering.module.source->Error(
            *step.instruction, absl::StrCat("its kernel would read and write ", buffers,
                                            " arrays, but on CUDA the limit is ", kMost));
      }
      for (Operation& operation : LowerCompute(lowering, step)) {
        append({ComputeSpec{std::move(operation), step.once}});
      }
    } else {
      ASSIGN_OR_RETURN(ThunkSpec thunk, LowerStep(lowering, step));
      append(std::move(thunk));
    }
  }
  return thunks;
}

}  // namespace

std::vector<BufferSlice> Lowering::slices(const std::vector<BufferId>& ids) const {
  std::vector<BufferSlice> found;
  found.reserve(ids.size());
  for (const BufferId id : ids) found.push_back(slice(id));
  return found;
}

absl::StatusOr<Program> Lower(const Lowering& lowering) {
  const BufferAssignment& buffers = lowering.buffers;
  Program program{.name = lowering.module.name,
                  .platform = lowering.platform,
                  .topology = lowering.topology,
                  .lockstep = lowering.uniformity.lockstep(),
                  .constants = buffers.constants,
                  .temp_bytes = buffers.temp_bytes,
                  .shared_bytes = buffers.shared_bytes,
                  .scratch_bytes = buffers.scratch_bytes};
  program.signature = lowering.signature;
  for (const Instruction* parameter : lowering.module.entry->parameters()) {
    program.parameters.push_back(parameter->shape);
    if (lowering.uniformity.IsShared(*parameter)) {
      program.shared_parameters.push_back(parameter->index());
    }
  }
  for (BufferId id : buffers.results) {
    const Buffer& buffer = buffers.buffers[id];
    Program::Result& result = program.results.emplace_back(buffer.shape, buffer.shared);
    if (buffer.slice.allocation < program.result_allocation(0)) {
      result.in_parameter = buffer.slice.allocation - kFirstParameterAllocation;
    }
  }
  program.consumed_parameters = buffers.consumed_parameters;
  const auto largest = std::ranges::max_element(
      buffers.buffers, {}, [](const Buffer& buffer) { return buffer.slice.size; });
  if (largest != buffers.buffers.end()) {
    program.largest_buffer =
        absl::StrCat("'", largest->instruction->name, "' (", largest->shape.ToString(), ", ",
                     lowering.module.source->Where(*largest->instruction), ")");
  }
  ASSIGN_OR_RETURN(program.thunks, LowerSteps(lowering, buffers.steps));
  return program;
}

}  // namespace thunkrt
