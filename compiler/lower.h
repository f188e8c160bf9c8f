// From the steps of buffer assignment to thunk descriptors and the kernels that they call.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/host_call.h"
#include "codegen/kernel_set.h"
#include "passes/buffer_assignment.h"
#include "thunks/program.h"

namespace thunkrt {

// What the lowering of each step has to hand.
struct Lowering {
  Module& module;  // Gains the computations of kernels that no instruction has.
  const Signature& signature;
  const Uniformity& uniformity;
  const BufferAssignment& buffers;
  const Topology& topology;
  Platform platform;
  codegen::KernelSet& kernels;
  const HostFunctions& host_functions;

  const BufferSlice& slice(BufferId id) const { return buffers.buffers[id].slice; }
  std::vector<BufferSlice> slices(const std::vector<BufferId>& ids) const;
};

// The whole program but its kernel library.
absl::StatusOr<Program> Lower(const Lowering& lowering);

// For a collective, a send or a recv-done.
absl::StatusOr<ThunkSpec> LowerCommunication(const Lowering& lowering, const Step& step);

// For a kCustom fusion.
Operation LowerLibraryCall(const Lowering& lowering, const Step& step);

// For one that sorts or solves. Nothing for the others.
std::optional<Operation> LowerAlgorithm(const Lowering& lowering, const Step& step);

// The buffers of a call's operands and of its result.
struct CallBuffers {
  std::vector<BufferSlice> operands;
  BufferSlice result;
};
// For the computation of such a fusion. Null unless it holds a dot.
std::optional<GemmOp> LowerGemm(const Computation& fusion, const CallBuffers& buffers);

// Without its buffers.
ConvolutionOp DescribeConvolution(const Instruction& convolution);

}  // namespace thunkrt
